//! The endpoints that take no conversation.

/// What a backend can serve besides conversations, as its `api` names it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Service {
    Embeddings,
    Audio,
    Images,
    Rerank,
    Moderations,
    Completions,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Embeddings => "embeddings",
            Self::Audio => "audio",
            Self::Images => "images",
            Self::Rerank => "rerank",
            Self::Moderations => "moderations",
            Self::Completions => "completions",
        }
    }
}

/// An endpoint whose requests are relayed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Transcription,
    Translation,
    Speech,
    Drawing,
    Editing,
    Rerank,
    Moderation,
    Completion,
}

impl Kind {
    /// Its method and path, by which a span is named.
    pub fn title(self) -> &'static str {
        match self {
            Self::Transcription => "POST /v1/audio/transcriptions",
            Self::Translation => "POST /v1/audio/translations",
            Self::Speech => "POST /v1/audio/speech",
            Self::Drawing => "POST /v1/images/generations",
            Self::Editing => "POST /v1/images/edits",
            Self::Rerank => "POST /v1/rerank",
            Self::Moderation => "POST /v1/moderations",
            Self::Completion => "POST /v1/completions",
        }
    }

    /// Below a backend's base URL.
    pub(super) fn path(self) -> &'static str {
        self.title().trim_start_matches("POST /v1/")
    }

    pub fn service(self) -> Service {
        match self {
            Self::Transcription | Self::Translation | Self::Speech => Service::Audio,
            Self::Drawing | Self::Editing => Service::Images,
            Self::Rerank => Service::Rerank,
            Self::Moderation => Service::Moderations,
            Self::Completion => Service::Completions,
        }
    }

    /// As the ledger names its calls.
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Transcription | Self::Translation => "transcription",
            Self::Speech => "speech",
            Self::Drawing | Self::Editing => "image",
            Self::Rerank => "rerank",
            Self::Moderation => "moderation",
            Self::Completion => "completion",
        }
    }

    /// Whether it is given a recording.
    pub fn listens(self) -> bool {
        matches!(self, Self::Transcription | Self::Translation)
    }

    /// Whether it takes and gives nothing but text.
    pub fn is_textual(self) -> bool {
        !matches!(self.service(), Service::Audio | Service::Images)
    }

    /// The fields with the user's own words.
    pub(super) fn text_fields(self) -> &'static [&'static str] {
        match self {
            Self::Transcription | Self::Translation | Self::Drawing | Self::Editing => &["prompt"],
            Self::Speech => &["input", "instructions"],
            Self::Rerank => &["query"],
            Self::Moderation => &["input"],
            Self::Completion => &["prompt", "suffix"],
        }
    }
}

//! What a model refuses, and the words by which a model that no row knows says so.

use super::{
    Family::{Claude, Gemini, Gpt, Grok, Mistral, OSeries},
    Model,
    models::{Models, SELF_HOSTED, at, family},
};
use crate::neutral::Effort;

use Feature::*;
use When::*;

/// Something in a request that a backend may refuse, and that the gateway can do without or put another way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Feature {
    // Those of `SETTINGS`.
    Temperature,
    TopP,
    TopK,
    Penalties,
    Stop,
    Seed,
    User,
    Metadata,
    ClientMetadata,
    ServiceTier,
    Speed,
    Verbosity,
    Prediction,
    CacheKey,
    CacheRetention,
    ParallelCalls,
    StreamOptions,
    Summary,
    Include,
    ContextManagement,
    Safeguards,
    /// `store` in Chat Completions, where nothing is stored without it.
    ChatStore,
    /// `metadata` in Chat Completions, unless `store` is true.
    UnstoredMetadata,
    /// Any request in Chat Completions.
    Chat,
    /// Tools in Chat Completions.
    ChatTools,
    /// The limit on output under the name `max_tokens`, in Chat Completions.
    OldLimitName,
    ForcedTool,
    /// The provider's own tools, which agents offer unasked.
    ImageTool,
    SearchTool,
    Files,
    Images,
    /// A system message after the first turn, in Messages.
    LateSystem,
    DeveloperRole,
    /// A user's message straight after a tool's result.
    UserAfterResult,
    /// An earlier reply that lacks its `reasoning_content`.
    MissingReasoning,
    /// Earlier reasoning, or its signature.
    State,
    /// The `phase` of a message in Responses.
    Phase,
    /// A stop sequence of nothing but white space.
    BlankStop,
    /// A user's id that looks like a person's address or number.
    PersonalUser,
    /// `output_config.effort`, whatever its level.
    EffortField,
    AdaptiveThinking,
    ThinkingBudget,
    ThinkingOff,
    ThinkingBetweenTools,
    /// Any `anthropic-beta` flag.
    Betas,
    /// A version of Messages that is later than a cloud's own.
    NewVersion,
}

#[derive(Clone, Copy)]
enum When {
    Always,
    AskedToThink,
    UnlessThinkingIsOff,
    /// Under `anthropic-version: 2026-10-21` or a later one.
    UnderNewVersion,
}

const SAMPLING: &[Feature] = &[Temperature, TopP, TopK];

/// Every row that fits applies.
const REFUSALS: &[(Models, When, &[Feature])] = &[
    (at(&["openai", "azure"]), Always, &[TopK]),
    (family(OSeries), Always, &[Temperature, TopP, TopK, Penalties, Stop, OldLimitName, Phase]),
    (family(OSeries).named("-pro"), Always, &[Chat]),
    (family(OSeries).named("deep-research"), Always, &[Chat]),
    (family(Gpt).before(5, 3), Always, &[Phase]),
    (family(Gpt).since(5, 0), Always, &[Stop, OldLimitName]),
    (family(Gpt).since(5, 0).before(5, 1), Always, &[Temperature, TopP, TopK, Penalties]),
    (family(Gpt).since(5, 1), AskedToThink, &[Temperature, TopP, TopK, Penalties]),
    (family(Gpt).since(5, 5), UnlessThinkingIsOff, &[Temperature, TopP, TopK, Penalties]),
    (family(Gpt).since(5, 4), AskedToThink, &[ChatTools]),
    (family(Gpt).since(5, 6), Always, &[ChatTools]),
    (family(Gpt).named("codex"), Always, &[Chat]),
    (family(Gpt).named("-pro"), Always, &[Chat]),
    (family(Claude), Always, &[BlankStop, PersonalUser]),
    (family(Claude), UnderNewVersion, SAMPLING),
    (at(&["anthropic"]), Always, &[BlankStop, PersonalUser]),
    (at(&["anthropic"]), UnderNewVersion, SAMPLING),
    (family(Claude).since(4, 7), Always, SAMPLING),
    (family(Claude).before(4, 8), Always, &[LateSystem]),
    (family(Claude).since(5, 1).named("fable"), Always, &[ForcedTool]),
    (family(Claude).since(5, 5).named("opus"), Always, &[ForcedTool]),
    (family(Claude).since(5, 5).named("sonnet"), Always, &[ForcedTool]),
    (at(&["bedrock"]), Always, &[SearchTool, ImageTool]),
    (family(Gemini).since(2, 5), Always, &[Penalties]),
    (family(Grok).since(4, 0), Always, &[Stop, Penalties]),
    (family(Grok).named("-mini"), Always, &[Stop, Penalties]),
    (family(Grok).named("-code"), Always, &[Stop, Penalties]),
    (family(Mistral), Always, &[UserAfterResult]),
    (at(&["mistral"]), Always, &[UserAfterResult, Seed, User, ChatStore]),
    (at(&["deepseek", "groq", "together"]), Always, &[Files]),
    (at(SELF_HOSTED), Always, &[Files, Phase]),
];

/// The settings that a request can do without: the feature, and where a body has it. A refusal that names one of
/// these fields teaches the gateway to leave it out.
pub const SETTINGS: &[(Feature, &str)] = &[
    (Temperature, "temperature"),
    (Temperature, "generationConfig.temperature"),
    (TopP, "top_p"),
    (TopP, "generationConfig.topP"),
    (TopK, "top_k"),
    (TopK, "generationConfig.topK"),
    (Penalties, "presence_penalty"),
    (Penalties, "frequency_penalty"),
    (Penalties, "generationConfig.presencePenalty"),
    (Penalties, "generationConfig.frequencyPenalty"),
    (Stop, "stop"),
    (Stop, "stop_sequences"),
    (Stop, "generationConfig.stopSequences"),
    (Seed, "seed"),
    (Seed, "generationConfig.seed"),
    (User, "user"),
    (User, "safety_identifier"),
    (Metadata, "metadata"),
    (ClientMetadata, "client_metadata"),
    (ChatStore, "store"),
    (ServiceTier, "service_tier"),
    (Speed, "speed"),
    (Verbosity, "verbosity"),
    (Verbosity, "text.verbosity"),
    (Prediction, "prediction"),
    (CacheKey, "prompt_cache_key"),
    (CacheRetention, "prompt_cache_retention"),
    (CacheRetention, "prompt_cache_options"),
    (ParallelCalls, "parallel_tool_calls"),
    (StreamOptions, "stream_options"),
    (Summary, "reasoning.summary"),
    (Include, "include"),
    (ContextManagement, "context_management"),
    (Safeguards, "safeguards"),
];

/// How servers say that they do not take something, and not that its value is wrong.
pub const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not support",
    "n't support",
    "deprecated",
    "only the default",
    "only 1 is allowed",
    "not permitted",
    "not allowed",
    "unknown",
    "unrecognized",
    "not enabled",
    "unavailable",
    "not available",
    "not compatible",
    "cannot both",
    "was removed",
];

/// A refusal with one of the first words and one of the second is about this feature. They are tried in this order.
pub const SIGNS: &[(Feature, &[&str], &[&str])] = &[
    (ChatTools, &["tools"], &["v1/responses"]),
    (Chat, &["v1/responses", "responses api", "not a chat model", "chatcompletion operation"], &[""]),
    (MissingReasoning, &["reasoning_content"], &["passed back", "missing"]),
    (State, &["reasoning_content", "reasoning_details"], UNSUPPORTED),
    (State, &["signature", "encrypted_content", "encrypted content", "redacted_thinking"], &[""]),
    (State, &["different conversation", "'rs_"], &[""]),
    (OldLimitName, &["max_tokens"], &["use 'max_completion_tokens'"]),
    (UnstoredMetadata, &["metadata"], &["store"]),
    (ForcedTool, &["tool_choice"], UNSUPPORTED),
    (ImageTool, &["image_generation", "imagegen"], &[""]),
    (SearchTool, &["web_search"], &[""]),
    (Penalties, &["penalty"], UNSUPPORTED),
    (BlankStop, &["stop"], &["whitespace"]),
    (PersonalUser, &["user_id"], &["email", "phone"]),
    (UserAfterResult, &["after role 'tool'", "after role tool"], &[""]),
    (LateSystem, &["role"], &["system"]),
    (DeveloperRole, &["developer"], &["role", "variant"]),
    (Phase, &["phase"], UNSUPPORTED),
    (EffortField, &["effort parameter", "output_config.effort: extra"], UNSUPPORTED),
    (ThinkingBudget, &["thinking.type.enabled", "budget_tokens"], UNSUPPORTED),
    (ThinkingOff, &["thinking"], &["disabled"]),
    (ThinkingBetweenTools, &["between_tools"], &[""]),
    (AdaptiveThinking, &["adaptive"], &[""]),
    (NewVersion, &["invalid api version", "anthropic_version"], &[""]),
    (Betas, &["beta flag", "anthropic-beta", "anthropic_beta", "context beta"], &[""]),
    (Files, &["file", "pdf", "document"], UNSUPPORTED),
    (Images, &["image", "vision", "multimodal"], UNSUPPORTED),
];

/// A refusal of these follows from one request, so it says nothing about the next.
pub const PASSING: &[Feature] = &[State, Betas, ImageTool, SearchTool, ThinkingOff];

/// A set of features.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Features(u64);

impl Features {
    pub fn has(self, feature: Feature) -> bool {
        self.0 & (1 << feature as u8) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, features: &[Feature]) -> Self {
        Self(features.iter().fold(self.0, |bits, feature| bits | (1 << *feature as u8)))
    }

    /// With what the table has against this model, when it is asked for `effort`.
    pub fn with_those_of(self, model: &Model, effort: Option<Effort>, has_new_version: bool) -> Self {
        let holds = |when: When| match when {
            Always => true,
            AskedToThink => effort.is_some_and(|effort| effort != Effort::None),
            UnlessThinkingIsOff => effort != Some(Effort::None),
            UnderNewVersion => has_new_version,
        };
        let rows = REFUSALS.iter().filter(|(models, when, _)| models.include(model) && holds(*when));
        rows.fold(self, |all, (_, _, features)| all.with(features))
    }
}

//! Which of Anthropic's beta flags the clouds know. They answer 400 to any other.

use crate::Platform::{self, Bedrock, Vertex};

const BOTH: &[Platform] = &[Bedrock, Vertex];

const BETAS: &[(&str, &[Platform])] = &[
    ("afk-mode-2026-01-31", &[Vertex]),
    ("claude-code-20250219", &[Vertex]),
    ("compact-2026-01-12", BOTH),
    ("compact-2026-09-04", &[Bedrock]),
    ("computer-use-2025-01-24", BOTH),
    ("computer-use-2025-11-24", BOTH),
    ("context-1m-2025-08-07", BOTH),
    ("context-management-2025-06-27", BOTH),
    ("dangerous-tool-use-2026-09-03", BOTH),
    ("effort-2025-11-24", BOTH),
    ("fine-grained-tool-streaming-2025-05-14", BOTH),
    ("inline-tools-2026-09-15", BOTH),
    ("interleaved-thinking-2025-05-14", BOTH),
    ("mid-conversation-output-config-2026-07-01", BOTH),
    ("mid-conversation-system-clear-at-2026-08-21", &[Vertex]),
    ("mid-conversation-tool-changes-2026-07-01", BOTH),
    ("model-context-window-exceeded-2025-08-26", &[Vertex]),
    ("per-turn-control-2026-07-01", &[Vertex]),
    ("structured-outputs-2025-11-13", &[Vertex]),
    ("structured-outputs-2025-12-15", &[Vertex]),
    ("task-budgets-2026-03-13", &[Vertex]),
    ("thinking-binding-controls-2026-08-01", BOTH),
    ("thinking-display-updates-2026-08-18", BOTH),
    ("thinking-token-count-2026-05-13", &[Vertex]),
    ("tool-examples-2025-10-29", BOTH),
    ("tool-search-tool-2025-10-19", BOTH),
    ("web-search-2025-03-05", &[Vertex]),
];

/// Anthropic's name, and the clouds'.
const RENAMED: &[(&str, &str)] = &[("advanced-tool-use-2025-11-20", "tool-search-tool-2025-10-19")];

/// The flag's name on that platform, if it is known there.
pub fn on(platform: Platform, flag: &str) -> Option<&str> {
    if platform == Platform::Direct {
        return Some(flag);
    }
    let name = RENAMED.iter().find(|(own, _)| *own == flag).map_or(flag, |(_, theirs)| theirs);
    BETAS.iter().any(|(known, platforms)| *known == name && platforms.contains(&platform)).then_some(name)
}

//! Routes that users write: descriptions, long messages, and presets beside them. All texts are model-written.

use crate::support::*;

const DESCRIBED: &str = "routing: {default: chat}
routes:
  - {name: chat, reply: '-'}
  - {name: animals, description: Looking after pets, reply: '-'}
  - {name: house, description: 'Home repairs: plumbing, heating, wiring and appliances', reply: '-'}
  - {name: sky, description: Weather forecasts, reply: '-'}
  - {name: origami, description: Origami, reply: '-'}
";

const OPENING: &str = "Hello, and sorry in advance for the length of this. I have never written to anyone about such a \
    thing before, and I am not quite sure where to begin, so please bear with me while I try to set it all out in order.";
const CLOSING: &str = "Anyway, that is about all I can think of for now. Thank you so much for reading this far, and I \
    would be really grateful for any thoughts that you might have.";
const PASTED: &str = "The treaty was signed in the spring of that year by envoys of both crowns. It fixed the border \
    along the river, freed the prisoners that each side had taken, and bound the duke to pay a yearly sum for twenty \
    years. Few of its terms outlived him, and his heirs were at war again within a decade.";

#[tokio::test]
async fn a_description_takes_its_subject_in_other_words_and_nothing_else() {
    let gateway = Gateway::start(DESCRIBED).await;
    for (text, expected) in [
        ("my spaniel won't stop licking her paws", "animals/semantic"),
        ("how often should a hamster's cage be cleaned", "animals/semantic"),
        ("the radiator in the hall stays cold", "house/semantic"),
        ("water is pooling under the dishwasher", "house/semantic"),
        ("will there be frost tonight", "sky/semantic"),
        ("how do I fold an origami frog", "origami/semantic"),
        ("who won the cup in 1998", "chat/default"),
        ("what is a good name for a bakery", "chat/default"),
        ("hello there", "chat/default"),
        ("asdf qwer", "chat/default"),
    ] {
        gateway.expect(ask(text), expected).await;
    }
}

#[tokio::test]
async fn the_middle_of_a_story_is_read_and_a_request_beside_pasted_text_is_still_found() {
    let gateway = Gateway::start(DESCRIBED).await;
    let puppy = "Our puppy is five months old, and for a week she has been chewing the furniture, barking at night and \
        refusing her kibble. The vet found nothing wrong with her. Our older dog growls whenever she comes near his bowl.";
    let boiler = "The boiler loses pressure every night, and there is a wet patch on the ceiling under the bathroom. A \
        plumber replaced a valve, but the pipes still bang, and the hot tap now runs cold after a minute.";
    for joint in [" ", "\n\n"] {
        gateway.expect(ask(&[OPENING, puppy, CLOSING].join(joint)), "animals/semantic").await;
        gateway.expect(ask(&[OPENING, boiler, CLOSING].join(joint)), "house/semantic").await;
        gateway.expect(ask(&[OPENING, PASTED, CLOSING].join(joint)), "chat/default").await;
    }
    let request = "Will it rain in Leeds tomorrow?";
    for parts in [[request, PASTED, PASTED], [PASTED, PASTED, request]] {
        gateway.expect(ask(&parts.join("\n\n")), "sky/semantic").await;
    }
}

#[tokio::test]
async fn a_description_counts_beside_utterances_and_a_narrow_route_keeps_its_own() {
    let route = |description: &str| {
        format!(
            "routing: {{default: chat}}
routes:
  - {{name: chat, reply: '-'}}
  - {{name: r1, reply: '-', utterances: [my tap drips, the sink is blocked, the toilet will not flush], {description}}}
  - {{name: r2, reply: '-', utterances: [when is my boiler service due, book a boiler service, move my boiler service]}}"
        )
    };
    let gateway = Gateway::start(&route("")).await;
    let wiring = "a socket in the kitchen sparks and trips the fuse";
    gateway.expect(ask(wiring), "chat/default").await;
    assert!(gateway.edit("routes.yaml", route("description: 'Home repairs: plumbing, wiring and appliances'")).await);
    gateway.expect(ask(wiring), "r1/semantic").await;
    gateway.expect(ask("can I get the boiler serviced on Monday"), "r2/semantic").await;
}

#[tokio::test]
async fn presets_leave_a_users_own_troubles_alone() {
    let presets = "  - {preset: code, reply: '-'}\n  - {preset: math, reply: '-'}\n  - {preset: writing, reply: '-'}\n";
    let gateway = Gateway::start(&format!("{DESCRIBED}{presets}")).await;
    for (text, route) in [
        ("my Epson XP-4100 printer says error 0x97", "chat"),
        ("how do I get rid of my old Yahoo account?", "chat"),
        ("the laptop won't start since the upgrade to 24.04", "chat"),
        ("the freezer shows F3 and is at 4 degrees", "house"),
        ("write a limerick about my cat", "writing"),
        ("write a Python script that fetches the weather forecast", "code"),
    ] {
        assert_eq!(gateway.decide(ask(text)).await["route"], route, "{text}");
    }
}

#[tokio::test]
async fn what_agents_and_chat_bridges_put_before_a_request_is_not_matched() {
    let routes = "routing: {default: chat}
routes: [{preset: code, reply: '-'}, {preset: writing, reply: '-'}, {name: chat, reply: '-'}]";
    let gateway = Gateway::start(routes).await;
    let data = "```json\n{\n  \"label\": \"ops (1044)\",\n  \"id\": \"1044\",\n  \"is_group_chat\": true\n}\n```";
    let befores = [
        "<local-command-caveat>Caveat: these lines come from local commands.</local-command-caveat>\n\
         <command-name>/model</command-name>\n<command-message>model</command-message>\n<command-args></command-args>\n\
         <local-command-stdout>Set model to opus (src/main.rs: 3 files changed)</local-command-stdout>\n"
            .to_string(),
        "<bash-input>cargo test</bash-input><bash-stdout>fn main() { ok(); }</bash-stdout><bash-stderr></bash-stderr>"
            .into(),
        format!("Sender (untrusted metadata):\n{data}\n\n"),
        format!(
            "Conversation info (untrusted metadata):\n{data}\n\nReplied message (untrusted, for context):\n{data}\n\n"
        ),
        format!("Sender (untrusted metadata):\n{data}\n\n").replace('\n', "\r\n"),
    ];
    let poem = "Write a short poem about the sea";
    let plain = gateway.decide(ask(poem)).await;
    for before in befores {
        let decision = gateway.decide(ask(&format!("{before}{poem}"))).await;
        assert_eq!(
            (&decision["route"], &decision["confidence"]),
            (&json!("writing"), &plain["confidence"]),
            "{before}"
        );
    }
    gateway.expect(ask(&format!("Why does this fail to parse?\n{data}")), "code/semantic").await;
}

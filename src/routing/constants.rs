//! The weights and thresholds of matching by meaning. `tests/bench/constants.py --write` fits them, and saves them here.
//!
//! Evidence is in log odds, likeness is a cosine, and an output is about 1 for a text's own class and 0 for others.

use serde::Deserialize;

macro_rules! constants {
    ($($(#[$about:meta])* $field:ident: $group:ident { $($(#[$doc:meta])* $name:ident = $value:literal,)* })*) => {
        #[derive(Clone, Copy, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Constants {
            $(pub $field: $group,)*
        }
        $(
            $(#[$about])*
            #[derive(Clone, Copy, PartialEq, Deserialize)]
            #[serde(default, deny_unknown_fields)]
            pub struct $group {
                $($(#[$doc])* pub $name: f32,)*
            }

            impl Default for $group {
                fn default() -> Self {
                    Self { $($name: $value,)* }
                }
            }
        )*
    };
}

constants! {
    /// The regression on the routes' own utterances.
    topics: ForTopics {
        /// How quickly likeness of meaning falls with the angle between two vectors.
        sharpness = 2.5,
        wording = 0.5,
        ridge = 0.1,
        /// The same for the teacher's labels.
        label_ridge = 0.3,
        /// A background text is taught as a miss only under this share of a route's expected closeness.
        unrelated_share = 0.65,
        /// A built-in text that is this like an utterance belongs to that route.
        claimed = 0.65,
        /// The mean likeness within a typical route, which stands in where there are too few utterances to tell.
        typical_cohesion = 0.4,
        /// A route with less cohesion than this is about a kind of task.
        broad_below = 0.24,
        /// How far such a route goes by the wording of a text's first words, which name the task.
        opening = 1.5,
        /// Turns outputs into log odds between routes.
        steepness = 12.5,
        centroid = 0.3,
        evidence_base = 0.08,
        evidence_output = 5.65,
        evidence_closeness = 11.5,
        evidence_expected = 9.2,
        /// A route with more utterances is near more texts by chance.
        evidence_count = 0.55,
        evidence_broad = 0.75,
        /// A broad route with many utterances is a little like everything, so it must also beat the background.
        broad_doubt = 12.0,
        /// What it costs that an everyday text is nearer than any of the route's utterances.
        outdone = 5.0,
        /// The same for small talk.
        outdone_by_small_talk = 12.0,
        /// Of either, only the likeness above this counts.
        outdone_floor = 0.4,
    }
    /// The model of broad routes.
    broad: ForBroad {
        /// A described route is broad if its examples have less cohesion than this.
        below = 0.3,
        below_undescribed = 0.24,
        /// At this much less, it is wholly so.
        ramp = 0.1,
        /// Turns cosines with the themes' requests into log odds.
        theme_sharpness = 25.0,
        /// How far a text's theme goes by the themes' centroids, and not by single requests.
        theme_centroids = 0.3,
        /// How far a description is compared with a theme's requests, and not with its names.
        named_requests = 0.25,
        /// A description has half of a theme that it is this like.
        claim = 0.37,
        /// That rises by this share of its likeness to its best theme.
        claim_rise = 0.4,
        claim_steepness = 12.5,
        /// A description names a theme that it is this like.
        named = 0.4,
        /// One that names more than this many is broad, whatever the utterances beside it.
        few_named = 2.0,
        /// The weights of a text's themes, and of its own likeness to the description.
        by_themes = 0.62,
        by_facets = 0.9,
        /// The first guess at the output for none of the routes.
        none = 0.24,
        /// What is added to that for a text of a theme that no description claims.
        elsewhere = 0.2,
        /// Examples can lower that only to this, because few of them show what is no route's.
        least_none = 0.18,
        sharpness = 2.5,
        wording = 0.5,
        same_theme = 1.0,
        ridge = 0.1,
        /// The same for the teacher's examples, for its labels, and for everyday requests.
        written_ridge = 0.3,
        label_ridge = 0.5,
        anchor_ridge = 0.5,
        /// How far those raise the output for none of the routes, where routes have plenty of examples.
        anchor_pull = 0.4,
        /// A theme is some route's if this many examples are of it.
        wanted = 1.0,
        /// Turns outputs into log odds. Plenty of examples spread the outputs wider, and then the second counts.
        steepness = 10.0,
        taught_steepness = 7.0,
        /// Scales the evidence against a broad route. Its subject may be one that the themes lack.
        rejection = 0.7,
        /// What a description must show more, where the utterances beside it are all alike.
        narrow_bar = 0.45,
        /// How much of its match with single utterances a broad route leaves to this model.
        yielding = 0.8,
        /// What such a match must show to stand without a description. Varied utterances are a little like everything.
        loose = 0.4,
    }
    /// How the teacher's wrong labels are found.
    vetting: ForVetting {
        /// Of the trial fit, in which no label can speak for itself.
        ridge = 10.0,
        /// A label is dropped if that fit gives it less than this share of the best route's confidence.
        outvoted = 0.2,
        /// The same where it or the best route is the default. A subject that is new to the gateway has little support.
        outvoted_default = 0.05,
    }
    /// The regression on the presets.
    kinds: ForKinds {
        meaning = 1.6,
        sharpness = 1.5,
        tokens = 1.0,
        wording = 2.5,
        opening = 1.2,
        /// How much of the likeness of two texts is lost if their shapes have nothing in common.
        shape = 0.3,
        shape_sharpness = 0.5,
        ridge = 0.3,
        steepness = 9.0,
    }
    /// How the readings of windows, clauses and turns are weighed.
    reading: ForReading {
        /// Scales the windows' penalties, except for guards.
        window_penalty = 0.8,
        /// Clauses are shorter than whole requests, and so show less evidence.
        clause_allowance = 1.0,
        /// The share of a rival preset's log odds that a route's own utterances must outweigh.
        preset_rivalry = 0.4,
        /// The same for a broad route.
        broad_rivalry = 1.8,
        /// What a broad route must show more in one window, because it goes by the whole message.
        part_penalty = 0.8,
        /// What a match must show more in the middle of a message, for a narrow route and for a broad one.
        middle_penalty = 2.5,
        broad_middle_penalty = 1.5,
        /// The evidence of a clear match, such as takes a conversation off a sticky route.
        clear = 2.0,
        /// By how much evidence a new topic must beat the conversation's route.
        switch_margin = 4.0,
        /// A message stays if its likeness to the conversation and to typical follow-ups adds up to this.
        follows = 0.345,
        /// The weight of its likeness to an everyday request, which speaks for an aside.
        aside = 0.2,
    }
    /// These say how careful the gateway is. No suite measures that, so they are chosen and not fitted.
    caution: ForCaution {
        /// The evidence that a guard with a backend needs. No other route competes with it.
        guard = 0.5,
        /// The evidence that a guard with a fixed reply needs.
        block = 1.1,
        /// The evidence that a fixed reply needs, where the default route would give a real answer.
        fixed_reply = 1.0,
        /// For the last two, what it costs that a built-in text is nearer than any of their utterances.
        outdone = 12.0,
        /// Such a text is theirs only at this share of their expected closeness.
        typical = 1.0,
        /// Another route's utterance excuses a text from a guard only if it is this like it.
        excusing = 0.8,
        /// A text is small talk, or a follow-up, if it is this like a built-in one.
        stock_phrase = 0.7,
        /// A correction that has no utterances beside it speaks for texts that are this like it.
        corrected = 0.6,
        /// Confidence falls for a text that is less like every example than this.
        familiar = 0.3,
        /// The same for the known share of its wording, where the encoder lacks its script.
        legible = 0.25,
    }
}

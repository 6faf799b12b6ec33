//! What has been filled into a form, put beside its labels.

use pdfrum::{Annotation, Dict, Document, Name, Page, Point, Subtype};

use super::lines::{TextLine, TextRun};

const MAX_PARENTS: usize = 32;
const PUSH_BUTTON: i64 = 1 << 16;
const PASSWORD: i64 = 1 << 13;

pub fn fill_in(lines: &mut Vec<TextLine>, page: &Page, document: &Document) {
    for annotation in page.annotations().filter(|annotation| !annotation.is_hidden()) {
        let Some(value) = value_of(&annotation, document).filter(|value| !value.trim().is_empty()) else { continue };
        let area = annotation.rect();
        let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        let origin = Point::new(area.x0, area.y0);
        let distance = |line: &TextLine| {
            let level = line.iter().filter(|piece| (area.y0 - 2.0..=area.y1).contains(&piece.origin.y));
            level.map(|piece| (piece.origin.x - area.x0).abs()).min_by(f64::total_cmp)
        };
        let beside =
            lines.iter_mut().filter_map(|line| Some((distance(line)?, line))).min_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, line)) = beside {
            // Between words, and at its neighbour's place, so that it is not taken for another column.
            let is_start = |at: usize| at == 0 || line[at - 1].text.trim().is_empty();
            let at = (0..line.len()).find(|at| is_start(*at) && line[*at].origin.x > area.x0).unwrap_or(line.len());
            let TextRun { origin, size, .. } = line[at.saturating_sub(1)];
            let piece = |text: &str| TextRun { text: text.into(), origin, size };
            line.splice(at..at, [piece(" "), piece(&value), piece(" ")]);
            continue;
        }
        // Its label is most likely the nearest line above it.
        let above = lines.iter().enumerate().filter(|(_, line)| line[0].origin.y > area.y0);
        let top = Point::new(area.x0, area.y1);
        let label = above.min_by(|a, b| a.1[0].origin.distance(top).total_cmp(&b.1[0].origin.distance(top)));
        lines.insert(label.map_or(0, |(at, _)| at + 1), vec![TextRun { text: value, origin, size: area.height() }]);
    }
}

fn value_of(annotation: &Annotation, document: &Document) -> Option<String> {
    match annotation.subtype() {
        Subtype::FreeText => return annotation.contents(),
        Subtype::Widget => {}
        _ => return None,
    }
    let parent = |field: &Dict| field.dict(&Name::from("Parent"), document);
    let family: Vec<Dict> = std::iter::successors(Some(annotation.dict().clone()), parent).take(MAX_PARENTS).collect();
    let text = |key: &str| family.iter().find_map(|field| field.text(&Name::from(key), document));
    let flags = family.iter().find_map(|field| field.int(&Name::from("Ff"), document)).unwrap_or(0);
    match text("FT")?.as_str() {
        "Btn" if flags & PUSH_BUTTON == 0 => {
            let is_on = text("AS").or_else(|| text("V")).is_some_and(|state| !matches!(&*state, "" | "Off"));
            Some(if is_on { "[x]" } else { "[ ]" }.into())
        }
        "Tx" if flags & PASSWORD == 0 => text("V"),
        "Ch" => {
            let list = |key: &str| family.iter().find_map(|field| field.array(&Name::from(key), document));
            let several = list("V").map(|all| (0..all.len()).filter_map(|at| all.text_at(at)).collect());
            let (chosen, options): (Vec<String>, _) =
                (several.or_else(|| Some(vec![text("V")?]))?, list("Opt").unwrap_or_default());
            // An option may be a pair of what is saved and what is shown.
            let pairs = || (0..options.len()).filter_map(|at| options.array_at(at, document));
            let shown = |value: String| {
                pairs().find(|it| it.text_at(0).as_ref() == Some(&value)).and_then(|it| it.text_at(1)).unwrap_or(value)
            };
            Some(chosen.into_iter().map(shown).collect::<Vec<_>>().join(", "))
        }
        _ => None,
    }
}

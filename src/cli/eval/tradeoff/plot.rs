//! The trade-off as an SVG.

use plotters::prelude::*;

use super::curve::{Point, Tradeoff};

const ROUTING: RGBColor = RGBColor(0x24, 0x56, 0xd6);
const MIX: RGBColor = RGBColor(0x8a, 0x92, 0xa6);
const INK: RGBColor = RGBColor(0x19, 0x1d, 0x26);
const ORACLE: RGBColor = RGBColor(0x12, 0x73, 0x3f);
const FONT: &str = "sans-serif";

pub fn svg(tradeoff: &Tradeoff) -> Result<String, String> {
    let mut svg = String::new();
    draw(tradeoff, &mut svg).map_err(|error| error.to_string())?;
    Ok(svg)
}

fn draw(tradeoff: &Tradeoff, svg: &mut String) -> Result<(), Box<dyn std::error::Error>> {
    let place = |point: &Point| (point.cost, point.quality);
    let routed = || tradeoff.curve.iter().map(|it| place(&it.point));
    let all = || tradeoff.backends.values().chain([&tradeoff.oracle]).map(place).chain(routed());
    let (lowest, highest) = all().fold((1.0_f64, 0.0_f64), |(low, high), (_, it)| (low.min(it), high.max(it)));
    let dearest = all().map(|(cost, _)| cost).fold(1e-9, f64::max);
    let room = ((highest - lowest) * 0.1).max(0.01);
    let area = SVGBackend::with_string(svg, (760, 500)).into_drawing_area();
    area.fill(&WHITE)?;
    let title =
        if tradeoff.beats_random_mix { "routing beats the random mix" } else { "routing does not beat the random mix" };
    let mut chart = ChartBuilder::on(&area)
        .caption(format!("Quality against cost: {title}"), (FONT, 22))
        .margin(18)
        .x_label_area_size(48)
        .y_label_area_size(62)
        .build_cartesian_2d(0.0..dearest * 1.2, lowest - room..highest + room)?;
    let unit = if tradeoff.is_priced { "Cost of 1,000 prompts" } else { "Place in the list of backends" };
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0)
        .bold_line_style(MIX.mix(0.2))
        .label_style((FONT, 15))
        .x_desc(unit)
        .y_desc("Mean score")
        .draw()?;
    let lines = [
        ("choose", ROUTING, routed().collect::<Vec<_>>()),
        ("random mix", MIX, tradeoff.mixes.iter().map(place).collect()),
    ];
    for (name, colour, points) in lines {
        let sample = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2));
        chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?.label(name).legend(sample);
    }
    let setting = format!("quality: {}", tradeoff.configured.asked.unwrap_or_default());
    let singles = tradeoff.backends.iter().map(|(name, point)| (name.to_string(), point, INK));
    let marked =
        singles.chain([("oracle".into(), &tradeoff.oracle, ORACLE), (setting, &tradeoff.configured.point, ROUTING)]);
    chart.draw_series(marked.map(|(name, point, colour)| {
        let label = Text::new(name, (9, 3), (FONT, 16).into_font().color(&colour));
        EmptyElement::at(place(point)) + Circle::new((0, 0), 5, colour.filled()) + label
    }))?;
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::LowerRight).label_font((FONT, 16)).background_style(WHITE).draw()?;
    Ok(area.present()?)
}

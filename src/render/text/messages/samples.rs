//! Draws the report's messages: a table for each route, with a column for each of its samples.

use super::body;
use super::sheet::{self, LEFT_OUT, SectionNames, ValueCells};
use crate::model::{Side, Sides};
use crate::render::text::Panel;
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{Column, Grid, Ink, Page, Style, Text, describe, text};
use crate::render::text::report::max_lines;
use crate::views::messages::{RouteSamples, Sample, Samples, Section};

/// The columns hold a line's section, its name, the client's value and the broker's value.
/// The column of a side that has no sample stays empty, so it is not drawn.
const COLUMNS: [Column; 4] = [Column::left(""); 4];
/// A cell is cut after this many lines.
const ROW_HEIGHT: usize = 2;

/// One row of a route's table.
struct Line {
    section: Section,
    name: Text,
    /// A side is `None` if its message does not have the field.
    values: Sides<Option<Text>>,
}

impl Line {
    fn of_one_side(section: Section, name: Text, side: Side, value: Text) -> Line {
        let mut values = Sides([None, None]);
        values[side] = Some(value);
        Line {
            section,
            name,
            values,
        }
    }
}

impl Panel for Samples {
    fn draw(&self, page: &mut Page) {
        let routes = self.busiest_routes();
        if routes.is_empty() {
            return;
        }
        let whole_tables = page.fit(max_lines::MESSAGES, routes.len(), |page, count| {
            draw_routes(self, &routes[..count], usize::MAX, page);
        });
        // If not even one table fits, the busiest route is shown with as many fields as do.
        if whole_tables.is_none() {
            page.fit(
                max_lines::MESSAGES,
                max_lines::MESSAGES,
                |page, max_fields| {
                    draw_routes(self, &routes[..1], max_fields, page);
                },
            );
        }
    }
}

/// Draws the heading, and a table of about `max_fields` fields and the body for each route.
fn draw_routes(samples: &Samples, routes: &[&RouteSamples], max_fields: usize, page: &mut Page) {
    page.heading("Messages", &remark(samples, routes));
    for route in routes {
        let mut lines = field_lines(route, &page.style);
        cut_to(&mut lines, max_fields, route);
        add_bodies(&mut lines, route, &page.style);
        page.grid(&table(route, lines));
    }
}

/// Says how many of the messages are shown, and whether they cover every route.
fn remark(samples: &Samples, routes: &[&RouteSamples]) -> Text {
    let shown = routes.iter().flat_map(|route| route.samples()).count() as u64;
    let mut remark = text!("{shown} of {} shown", Count(samples.total));
    if shown == samples.total {
        remark.put("; more detail with --show messages");
        return remark;
    }
    if samples.has_more_routes_than(routes.len()) {
        remark.show(format_args!(", from {} of the routes", routes.len()));
    } else {
        remark.put(", one each way on each route");
    }
    remark.put("; all with --show messages");
    remark
}

/// Returns a line for each field, and the notes on what each sample leaves out.
fn field_lines(route: &RouteSamples, style: &Style) -> Vec<Line> {
    let mut cells = Sides::from_fn(|_| ValueCells::new(style));
    let mut lines = Vec::new();
    for pair in route.paired_rows() {
        let row = pair.sides[Side::Client].or(pair.sides[Side::Server]);
        lines.push(Line {
            section: pair.section,
            name: row
                .map(|row| sheet::name(row, style.extent))
                .unwrap_or_default(),
            values: Sides::from_fn(|side| pair.sides[side].map(|row| cells[side].value(row))),
        });
    }

    let note_of = |side| cells[side].left_out_note(&route.sides[side].as_ref()?.sheet);
    // The client's note follows its last field.
    let mut client_note = None;
    if let Some((section, note)) = note_of(Side::Client) {
        let last_field = lines
            .iter()
            .rposition(|line| line.values[Side::Client].is_some());
        let index = last_field.map_or(0, |index| index + 1);
        lines.insert(
            index,
            Line::of_one_side(section, LEFT_OUT.into(), Side::Client, note),
        );
        client_note = Some(index);
    }
    // The broker's note shares that line if it is in the same section, or else ends its section.
    if let Some((section, note)) = note_of(Side::Server) {
        if let Some(index) = client_note
            && lines[index].section == section
        {
            lines[index].values[Side::Server] = Some(note);
        } else {
            let index = lines.partition_point(|line| line.section <= section);
            lines.insert(
                index,
                Line::of_one_side(section, LEFT_OUT.into(), Side::Server, note),
            );
        }
    }
    lines
}

/// Replaces the lines after the first `count` by their number, if that saves any room.
fn cut_to(lines: &mut Vec<Line>, count: usize, route: &RouteSamples) {
    let excess = lines.len().saturating_sub(count);
    if excess <= 1 {
        return;
    }
    let section = lines[count].section;
    let note = text!(Ink::Dim, "{}", Counted(excess as u64, "more field"));
    // The note goes in the first column that is drawn.
    let side = if route.sides[Side::Client].is_some() {
        Side::Client
    } else {
        Side::Server
    };
    lines.truncate(count);
    lines.push(Line::of_one_side(section, LEFT_OUT.into(), side, note));
}

/// Two bodies share a line if they have the same label, which gives their size and format.
fn add_bodies(lines: &mut Vec<Line>, route: &RouteSamples, style: &Style) {
    for side in Side::BOTH {
        let Some(sample) = &route.sides[side] else {
            continue;
        };
        let label = body::label(&sample.body);
        let content = body::cell(&sample.body, style);
        match lines.last_mut() {
            Some(line) if line.section == Section::Body && line.name == label => {
                line.values[side] = Some(content);
            }
            _ => lines.push(Line::of_one_side(Section::Body, label, side, content)),
        }
    }
}

fn table(route: &RouteSamples, lines: Vec<Line>) -> Grid {
    let title_of = |side| {
        route.sides[side]
            .as_ref()
            .map(column_title)
            .unwrap_or_default()
    };
    let titles = [
        Text::default(),
        Text::default(),
        title_of(Side::Client),
        title_of(Side::Server),
    ];
    let mut table = Grid::new(&COLUMNS).row_height(ROW_HEIGHT).titled(titles);
    let mut sections = SectionNames::default();
    for line in lines {
        let Sides([client, mut broker]) = line.values;
        if let Some(value) = &broker
            && broker == client
        {
            // Two values that were cut may differ in what is not shown.
            let is_cut = value.has_ellipsis();
            broker = Some(Text::of(
                Ink::Dim,
                if is_cut { "starts the same" } else { "same" },
            ));
        }
        table.row([
            Text::build(|cell| sections.write(cell, line.section)),
            line.name,
            client.unwrap_or_default(),
            broker.unwrap_or_default(),
        ]);
    }
    table
}

/// As in "publish ×10", above "conn 1/1 pkt 21".
fn column_title(sample: &Sample) -> Text {
    let heading = &sample.sheet.heading;
    let mut title = sheet::kind(heading.kind);
    if sample.count > 1 {
        title.show(format_args!(" ×{}", Count(sample.count)));
    }
    if let Some((client, stamp)) = &heading.seen {
        let mut place = Text::from("conn ");
        describe::place(&mut place, client.connection, client.channel);
        place.put(" pkt ").number(stamp.packet);
        title.put("\n").append(&place.in_ink(Ink::Dim));
    }
    title
}

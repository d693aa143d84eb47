//! The report's messages: for a few routes, the first to go to the broker beside the first to come back.

use std::cmp::Reverse;

use super::sheet::{self, Row, Section, Sheet};
use crate::model::*;
use crate::render::text::Panel;
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{Column, Grid, Ink, Page, Style, Text, describe, text};
use crate::render::text::report::budget;

/// Every message is compared with each of these, which costs less than to hash its route.
const ROUTES: usize = 8;
const SHOWN: usize = 3;

pub struct Samples {
    style: Style,
    routes: Vec<Sampled>,
    messages: u64,
}

struct Sampled {
    exchange: Option<Box<[u8]>>,
    key: Box<[u8]>,
    /// What the client sent, and what the broker did.
    sides: Sides<Option<Sample>>,
}

struct Sample {
    kind: Kind,
    count: u64,
    place: Text,
    sheet: Sheet,
}

impl Samples {
    pub fn new(style: &Style) -> Self {
        Samples {
            style: style.clone(),
            routes: Vec::new(),
            messages: 0,
        }
    }

    pub fn message(
        &mut self,
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        self.messages += 1;
        let Some(route) = self.route(message.route) else {
            return;
        };
        let side = if message.kind == Kind::Publish {
            Side::Client
        } else {
            Side::Server
        };
        let sample = self.routes[route].sides[side]
            .get_or_insert_with(|| Sample::new(origin, message, notes, &self.style));
        sample.count += u64::from(sample.kind == message.kind);
    }

    /// Its index, unless it came too late to have one.
    fn route(&mut self, route: Route<'_>) -> Option<usize> {
        let known = self.routes.iter().position(|it| it.route() == route);
        if known.is_some() || self.routes.len() == ROUTES {
            return known;
        }
        let (exchange, key) = (route.exchange.map(Box::from), route.key.into());
        self.routes.push(Sampled {
            exchange,
            key,
            sides: Sides([None, None]),
        });
        Some(self.routes.len() - 1)
    }
}

impl Sample {
    fn new(
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        style: &Style,
    ) -> Self {
        let mut place = Text::default();
        if let Some(Origin {
            connection,
            channel,
            stamp,
            ..
        }) = origin
        {
            describe::place(place.put("conn "), connection.number, *channel)
                .put(" pkt ")
                .number(stamp.packet);
        }
        Sample {
            kind: message.kind,
            count: 0,
            place,
            sheet: Sheet::new(origin, message, notes, style),
        }
    }
}

impl Sink for Samples {
    fn record(&mut self, record: &Record<'_>) {
        if let Record::Message(origin, message, notes) = record {
            self.message(origin.as_ref(), message, notes);
        }
    }
}

impl Panel for Samples {
    fn draw(&self, page: &mut Page) {
        let mut routes: Vec<_> = self.routes.iter().collect();
        routes
            .sort_by_key(|route| Reverse(route.samples().map(|sample| sample.count).sum::<u64>()));
        let Some(busiest) = routes.first() else {
            return;
        };
        let draw = |page: &mut Page, routes: &[&Sampled], rows| {
            let shown = routes.iter().flat_map(|route| route.samples()).count();
            let remark = text!(
                "{shown} of {}, the first on a route; all with --show messages",
                Count(self.messages)
            );
            page.heading("Messages", &remark);
            routes.iter().for_each(|route| route.draw(page, rows));
        };
        if page
            .fit(budget::MESSAGES, routes.len().min(SHOWN), |page, count| {
                draw(page, &routes[..count], usize::MAX)
            })
            .is_none()
        {
            page.fit(budget::MESSAGES, budget::MESSAGES, |page, rows| {
                draw(page, &[busiest], rows)
            });
        }
    }
}

impl Sampled {
    fn route(&self) -> Route<'_> {
        Route {
            exchange: self.exchange.as_deref(),
            key: &self.key,
        }
    }

    fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.sides.0.iter().flatten()
    }

    /// With at most that many `rows` above the body.
    fn draw(&self, page: &mut Page, rows: usize) {
        let samples: Vec<_> = self.samples().collect();
        let mut fields: Vec<(Section, Vec<Text>)> = Vec::new();
        for (column, sample) in samples.iter().enumerate() {
            for Row {
                section,
                name,
                value,
            } in &sample.sheet.rows
            {
                let is_twin = |it: &&mut (Section, Vec<Text>)| {
                    it.0 == *section && it.1[0] == *name && it.1.len() == column + 1
                };
                match fields.iter_mut().find(is_twin) {
                    Some((_, cells)) if cells[column] == *value => {
                        cells.push(Text::of(Ink::Dim, "same"))
                    }
                    Some((_, cells)) => cells.push(value.clone()),
                    None => {
                        let blanks = std::iter::repeat_n(Text::default(), column);
                        fields.push((
                            *section,
                            [name.clone()]
                                .into_iter()
                                .chain(blanks)
                                .chain([value.clone()])
                                .collect(),
                        ));
                    }
                }
            }
        }
        fields.sort_by_key(|(section, _)| *section);
        let body = fields.partition_point(|(section, _)| *section < Section::Body);
        if body.saturating_sub(rows) > 1 {
            let rest = text!(Ink::Dim, "{}", Counted((body - rows) as u64, "more field"));
            fields.splice(rows..body, [(fields[rows].0, vec!["…".into(), rest])]);
        }
        let titles = samples.iter().map(|sample| {
            let count = if sample.count > 1 {
                text!("×{}", Count(sample.count))
            } else {
                Text::default()
            };
            Text::join(
                [
                    Text::join([sheet::kind(sample.kind), count], " "),
                    sample.place.in_ink(Ink::Dim),
                ],
                "\n",
            )
        });
        let titles = [Text::default(), Text::default()].into_iter().chain(titles);
        let mut grid = Grid::new(&[Column::left(""); 4])
            .row_height(2)
            .titled(titles);
        sheet::fill(&mut grid, fields.into_iter());
        page.grid(&grid);
    }
}

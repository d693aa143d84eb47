//! Chooses the report's messages. For each of a few routes, they are the first message that went to
//! the broker and the first that came from it.

use std::cmp::Reverse;

use super::{Row, Section, Sheet, ShownBody};
use crate::model::{
    Bodies, Kind, Message, MessageNotes, Origin, Record, RouteHash, Side, Sides, Sink,
};
use crate::views::Extent;

/// Only the first this many routes are sampled.
const SAMPLED_ROUTES: usize = 8;
/// The report shows at most this many of those.
const SHOWN_ROUTES: usize = 3;

/// A sink that keeps the report's messages.
pub struct Samples {
    bodies: Bodies,
    routes: Vec<RouteSamples>,
    /// The number of all messages, on any route.
    pub total: u64,
}

pub struct RouteSamples {
    route: RouteHash,
    /// The first message from each side. A stored message counts as the broker's.
    pub sides: Sides<Option<Sample>>,
}

/// One message, with only the start of its body.
pub struct Sample {
    pub sheet: Sheet,
    pub body: ShownBody<'static>,
    /// The number of messages of the same kind on its route, including this one.
    pub count: u64,
}

/// One field, as the two samples of a route have it.
pub struct RowPair<'a> {
    pub section: Section,
    /// At least one side has a row.
    pub sides: Sides<Option<&'a Row>>,
}

impl Samples {
    pub fn new(bodies: Bodies) -> Self {
        Samples {
            bodies,
            routes: Vec::new(),
            total: 0,
        }
    }

    /// Adds a message. The report calls this directly, and others through [`Sink::record`].
    #[inline(always)]
    pub fn message(
        &mut self,
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        self.total += 1;
        let Some(index) = self.find_or_add_route(notes.route) else {
            return;
        };
        let side = if message.kind == Kind::Publish {
            Side::Client
        } else {
            Side::Server
        };
        let sample = self.routes[index].sides[side].get_or_insert_with(|| {
            let (sheet, body) =
                Sheet::with_body(origin, message, notes, Extent::Brief, self.bodies, |body| {
                    body.to_sample()
                });
            Sample {
                sheet,
                body,
                count: 0,
            }
        });
        if sample.sheet.heading.kind == message.kind {
            sample.count += 1;
        }
    }

    /// Returns a route's index, or `None` if it is new and there is no room for another.
    fn find_or_add_route(&mut self, route: RouteHash) -> Option<usize> {
        let known = self.routes.iter().position(|known| known.route == route);
        if known.is_some() || self.routes.len() == SAMPLED_ROUTES {
            return known;
        }
        self.routes.push(RouteSamples {
            route,
            sides: Sides([None, None]),
        });
        Some(self.routes.len() - 1)
    }

    /// Returns whether messages went on other routes than the `shown` busiest. More routes are
    /// sampled than are ever shown, so those that were not sampled need not be counted.
    pub fn has_more_routes_than(&self, shown: usize) -> bool {
        self.routes.len() > shown
    }

    /// Returns the routes that the report may show, the busiest first.
    pub fn busiest_routes(&self) -> Vec<&RouteSamples> {
        let mut routes: Vec<_> = self.routes.iter().collect();
        routes
            .sort_by_key(|route| Reverse(route.samples().map(|sample| sample.count).sum::<u64>()));
        routes.truncate(SHOWN_ROUTES);
        routes
    }
}

impl Sink for Samples {
    fn record(&mut self, record: &Record<'_>) {
        if let Record::Message(origin, message, notes) = record {
            self.message(origin.as_ref(), message, notes);
        }
    }
}

impl RouteSamples {
    /// Returns its one or two samples, the client's first.
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.sides.0.iter().flatten()
    }

    /// Returns the rows of its samples side by side, in the order of their sections. Within a
    /// section, the fields that only the broker's message has come last.
    pub fn paired_rows(&self) -> Vec<RowPair<'_>> {
        let rows_of = |side| {
            self.sides[side]
                .iter()
                .flat_map(|sample| &sample.sheet.rows)
        };
        let mut pairs: Vec<_> = rows_of(Side::Client)
            .map(|row| RowPair {
                section: row.section,
                sides: Sides([Some(row), None]),
            })
            .collect();

        for row in rows_of(Side::Server) {
            let counterpart = pairs.iter_mut().find(|pair| match pair.sides {
                Sides([Some(published), None]) => published.is_same_field(row),
                _ => false,
            });
            match counterpart {
                Some(pair) => pair.sides[Side::Server] = Some(row),
                None => pairs.push(RowPair {
                    section: row.section,
                    sides: Sides([None, Some(row)]),
                }),
            }
        }
        pairs.sort_by_key(|pair| pair.section);
        pairs
    }
}

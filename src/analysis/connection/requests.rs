//! Pairs replies with their requests on one connection.

use std::collections::BTreeMap;

use crate::limits;
use crate::model::{Command, Request, Scope, Side, Stamp, Turn};

#[derive(Default)]
pub struct Requests {
    /// By sender, key and order of arrival.
    waiting: BTreeMap<(Side, u64, u64), (Scope, Request)>,
    count: u64,
    /// Requests were forgotten at the limit.
    pub overflowed: bool,
}

impl Requests {
    /// The request that this command answers.
    pub fn pair(&mut self, from: Side, stamp: Stamp, command: &Command<'_>) -> Option<Request> {
        match command.turn {
            Turn::Tells => None,
            Turn::Asks(key) => {
                if self.waiting.len() == limits::REQUESTS.max {
                    self.forget();
                    self.overflowed = true;
                }
                self.count += 1;
                let request = Request {
                    method: command.method,
                    stamp,
                };
                self.waiting
                    .insert((from, key, self.count), (command.scope, request));
                None
            }
            Turn::Answers(key) => {
                let alike = (!from, key, 0)..=(!from, key, u64::MAX);
                let oldest = self.waiting.extract_if(alike, |_, _| true).next();
                // An emptied map keeps its node, a tenth of what an open connection weighs.
                if self.waiting.is_empty() {
                    self.forget();
                }
                oldest.map(|(_, (_, request))| request)
            }
        }
    }

    /// The client's oldest unanswered request of that method, in that scope if one is given.
    pub fn unanswered(&self, scope: Option<Scope>, method: &str) -> Option<Request> {
        let fits = |(from, ..): &(Side, u64, u64), (within, request): &(Scope, Request)| {
            *from == Side::Client
                && request.method == method
                && scope.is_none_or(|scope| scope == *within)
        };
        self.waiting
            .iter()
            .take(limits::REQUESTS_SEARCHED)
            .find(|(key, value)| fits(key, value))
            .map(|(_, (_, request))| *request)
    }

    /// A closed scope's requests will not be answered, and must not take the replies of its successor.
    pub fn forget_scope(&mut self, scope: Scope) {
        match self.waiting.len() {
            ..=limits::REQUESTS_SEARCHED => self.waiting.retain(|_, (within, _)| *within != scope),
            _ => self.forget(),
        }
    }

    /// Once a reply is lost, later ones would be paired with the wrong request.
    pub fn forget(&mut self) {
        self.waiting.clear();
    }
}

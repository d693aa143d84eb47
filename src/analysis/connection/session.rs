//! Follows the session that a connection has claimed by its client id, until another takes it over.

use super::shared::Shared;
use super::tracker::{ClaimedSession, Tracker};
use crate::analysis::correlate::sessions::SessionKey;
use crate::analysis::names::text;
use crate::analysis::observation::{Login, Observation, Proof, Rival, Takeover};
use crate::model::{Lifetime, Side, Source, Stamp};

impl Tracker {
    /// Notes a login with a client id, which also names the connection.
    pub(super) fn claim_session(
        &mut self,
        client_id: &[u8],
        lifetime: Lifetime,
        stamp: Stamp,
        shared: &mut Shared<'_>,
    ) {
        let name = &mut self.connection.peers[Side::Client].name;
        name.learn(text(client_id), Source::Wire);
        let key = SessionKey::of(&self.connection, client_id);
        self.session = Some(ClaimedSession { key, lifetime });
        shared.sessions.claim(key, &self.connection, stamp);
    }

    /// Notes the broker's answer to the login, which decides whether the claim stands.
    pub(super) fn decide_claim(&self, stamp: Stamp, shared: &mut Shared<'_>) {
        let Some(ClaimedSession { key, .. }) = self.session else {
            return;
        };
        if self.login == Login::Established {
            shared.sessions.accept(key, self.connection.number, stamp);
        } else {
            shared.sessions.refuse(key, self.connection.number, stamp);
        }
    }

    /// Returns the connection that has just claimed this one's session.
    pub(super) fn rival(&self, now: Stamp, shared: &Shared<'_>) -> Option<Rival> {
        let key = self.session?.key;
        shared.sessions.rival(key, &self.connection, now)
    }

    /// Reports that the broker has ended the connection because another has its session.
    pub(super) fn report_takeover(&mut self, proof: Proof, stamp: Stamp, shared: &mut Shared<'_>) {
        let rival = self.rival(stamp, shared);
        let takeovers = self.session.map_or(1, |session| {
            shared.sessions.count_takeover(session.key, stamp)
        });
        let last_data = self.liveness.quiet(Side::Server, stamp).last_data;
        self.judge.observe(Observation::TakenOver(Takeover {
            connection: &self.connection,
            stamp,
            proof,
            rival,
            takeovers,
            client_last_sent: last_data[Side::Client],
        }));
    }
}

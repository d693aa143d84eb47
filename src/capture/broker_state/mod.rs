//! Reads the files of `--broker-state`: JSON from RabbitMQ's management API or from rabbitmqctl.
//!
//! A file is a series of JSON documents, and none says what it lists. `document` splits the file,
//! `row` recognises each object by its columns, and `listing` reads it. `join` makes one state of
//! all the listings, and `vhost` fills in the virtual hosts that rabbitmqctl leaves out.

mod document;
mod error;
mod join;
mod listing;
mod properties;
mod row;
#[cfg(test)]
mod tests;
mod vhost;

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

pub use self::error::BrokerStateError;
use self::error::Problem;
use self::listing::Listing;
use crate::limits::{Limit, MIB, limit};
use crate::model::{BrokerState, Secrets};
use crate::util::read::read_up_to;

/// The largest file that is read. The API takes about 3 KB for a connection with a channel and a
/// consumer, so this leaves room for 100,000 of them.
const FILE_SIZE: Limit = limit(512 * MIB, "in one file");

pub fn read_broker_state(
    paths: &[PathBuf],
    secrets: Secrets,
) -> Result<BrokerState, BrokerStateError> {
    let mut reader = StateReader::new(secrets);
    for path in paths {
        let added = read_file(path).and_then(|bytes| reader.add(&bytes));
        added.map_err(|problem| BrokerStateError {
            path: path.clone(),
            problem,
        })?;
    }
    Ok(reader.finish())
}

fn read_file(path: &Path) -> Result<Vec<u8>, Problem> {
    read_up_to(File::open(path)?, FILE_SIZE.max)?.ok_or(Problem::TooLarge(FILE_SIZE))
}

struct StateReader {
    secrets: Secrets,
    listings: Vec<Listing>,
    /// The hashes of the documents so far. A repeated document is skipped, or it would be taken for
    /// the listing of another virtual host.
    seen: HashSet<u64>,
    hasher: RandomState,
}

impl StateReader {
    fn new(secrets: Secrets) -> StateReader {
        StateReader {
            secrets,
            listings: Vec::new(),
            seen: HashSet::new(),
            hasher: RandomState::new(),
        }
    }

    fn add(&mut self, file: &[u8]) -> Result<(), Problem> {
        // If the text starts with a byte order mark, this decodes UTF-16 too.
        let (text, _, _) = encoding_rs::UTF_8.decode(file);
        if text.trim().is_empty() {
            return Err(Problem::Empty);
        }
        let mut documents = document::Documents::new(&text);
        while let Some(json) = documents.next_document()? {
            if self.seen.insert(self.hasher.hash_one(json)) {
                self.listings.push(document::read(json, self.secrets)?);
            }
        }
        Ok(())
    }

    fn finish(self) -> BrokerState {
        join::join(self.listings)
    }
}

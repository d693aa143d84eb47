//! Loads the user's `.proto` files and descriptor sets, and finds a type of message by its name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io, iter};

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;
use prost_reflect::{DescriptorPool, MessageDescriptor};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::content::labels::starts_as_text;
use crate::content::limits::SCHEMA_FILE;
use crate::util::read::read_up_to;

/// How many of the schema's types are listed in the error for an unknown `--proto-type`.
const TYPES_LISTED: usize = 10;

/// The types of message that the files of `--proto` define.
pub struct Schema {
    /// Each type by its full name.
    types: BTreeMap<String, MessageDescriptor>,
    /// Each type by its name without its package, or `None` if several have that name.
    short_names: BTreeMap<String, Option<MessageDescriptor>>,
    default_type: Option<MessageDescriptor>,
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("cannot read the schema {}: {cause}", .path.display())]
    File { path: PathBuf, cause: String },
    #[error("no file of --proto defines a type of message (a folder is only searched for imports)")]
    NoTypes,
    #[error("--proto-type {name} is not the name of one type. The schema has {known}")]
    UnknownType { name: String, known: String },
}

impl Schema {
    /// Loads each file among `paths`. The folders among them are searched for imports.
    pub fn load(paths: &[PathBuf], default_type: Option<&str>) -> Result<Schema, SchemaError> {
        let (folders, files): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| path.is_dir());
        // Each file is compiled by itself, since another may import it under a different name.
        let mut types = BTreeMap::new();
        for path in files {
            let pool =
                load_file(&path, &folders).map_err(|cause| SchemaError::File { path, cause })?;
            let messages = pool.all_messages().filter(is_the_users);
            types.extend(messages.map(|message| (message.full_name().to_owned(), message)));
        }
        if types.is_empty() {
            return Err(SchemaError::NoTypes);
        }

        let mut short_names = BTreeMap::new();
        for message in types.values() {
            short_names
                .entry(message.name().to_owned())
                .and_modify(|namesake| *namesake = None)
                .or_insert(Some(message.clone()));
        }
        let mut schema = Schema {
            types,
            short_names,
            default_type: None,
        };
        if let Some(name) = default_type {
            schema.default_type = Some(schema.find(name).ok_or_else(|| schema.unknown(name))?);
        }
        Ok(schema)
    }

    /// Finds `shop.Order` by that name, by its type URL, or as `Order` if no other is called that.
    pub(super) fn find(&self, name: &str) -> Option<MessageDescriptor> {
        let name = name.rsplit('/').next()?.trim_start_matches('.');
        let by_short_name = || self.short_names.get(name)?.as_ref();
        self.types.get(name).or_else(by_short_name).cloned()
    }

    pub(super) fn default_type(&self) -> Option<MessageDescriptor> {
        self.default_type.clone()
    }

    fn unknown(&self, name: &str) -> SchemaError {
        let mut known: Vec<_> = self.types.keys().map(String::as_str).collect();
        known.sort_by_cached_key(|known| strsim::levenshtein(known, name));
        if known.len() > TYPES_LISTED {
            known.splice(TYPES_LISTED.., ["and more"]);
        }
        SchemaError::UnknownType {
            name: name.into(),
            known: known.join(", "),
        }
    }
}

/// Returns whether the user has defined this type. Google's own types are left out, because they
/// have names such as `Type` and `Value`, which a `type` property can have too.
fn is_the_users(message: &MessageDescriptor) -> bool {
    !message.is_map_entry() && message.package_name() != "google.protobuf"
}

/// Loads one file with all that it imports. The error is a sentence for the user.
fn load_file(path: &Path, folders: &[PathBuf]) -> Result<DescriptorPool, String> {
    let bytes = read_capped(path).map_err(|error| error.to_string())?;
    let is_source = path.extension().is_some_and(|it| it == "proto");
    if !is_source {
        match FileDescriptorSet::decode(&bytes[..]) {
            Ok(set) => return load_set(set),
            Err(_) if starts_as_text(&bytes) => {}
            Err(_) => return Err("it is neither a .proto file nor a descriptor set".into()),
        }
    }

    let absolute = fs::canonicalize(path).unwrap_or_default();
    let above = absolute.ancestors().skip(1).map(PathBuf::from);
    let sources = Sources {
        root_name: path.display().to_string(),
        root: bytes,
        folders: (folders.iter().cloned())
            .chain(above)
            .chain(iter::once(".".into()))
            .collect(),
    };
    let mut compiler = Compiler::with_file_resolver(sources);
    compiler.open_file(path).map_err(|error| {
        // Only the debug form of an error has its line and column.
        let cause = format!("{error:?}");
        let tip = if cause.ends_with("found 'edition'") {
            ". Give an edition as a descriptor set: protoc --include_imports -o FILE"
        } else if cause.ends_with("not found") {
            ". Add --proto FOLDER for the folder that it is in"
        } else {
            ""
        };
        cause + tip
    })?;
    Ok(compiler.descriptor_pool())
}

fn load_set(mut set: FileDescriptorSet) -> Result<DescriptorPool, String> {
    // The crate knows no editions, and panics on them. Their wire format can be read as proto2's.
    for file in &mut set.file {
        file.syntax.take_if(|syntax| syntax != "proto3");
    }
    // The global pool has Google's types, which a set lacks unless it was made with its imports.
    let mut pool = DescriptorPool::global();
    pool.add_file_descriptor_set(set)
        .map_err(|error| format!("{error}. Make the set with protoc --include_imports"))?;
    Ok(pool)
}

fn read_capped(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(fs::File::open(path)?, SCHEMA_FILE.max)?
        .ok_or_else(|| io::Error::other(format!("more than the limit of {SCHEMA_FILE}")))
}

/// Gives the compiler the file that the user named, and finds the files that it imports.
struct Sources {
    root_name: String,
    root: Vec<u8>,
    folders: Vec<PathBuf>,
}

impl FileResolver for Sources {
    fn resolve_path(&self, _path: &Path) -> Option<String> {
        Some(self.root_name.clone())
    }

    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let parse = |bytes: &[u8]| File::from_source(name, &encoding_rs::UTF_8.decode(bytes).0);
        if name == self.root_name {
            return parse(&self.root);
        }
        let mut candidates = self.folders.iter().map(|folder| folder.join(name));
        GoogleFileResolver::new()
            .open_file(name)
            .or_else(|not_found| {
                let path = candidates.find(|path| path.is_file()).ok_or(not_found)?;
                parse(&read_capped(&path).map_err(protox::Error::new)?)
            })
    }
}

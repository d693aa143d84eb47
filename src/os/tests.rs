//! Tests of what must work the same on Unix and on Windows.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use super::{FileKind, file, process, shell};

#[test]
fn reading_and_writing_at_an_offset_leave_the_cursor_alone() {
    let mut scratch = tempfile::tempfile().unwrap();
    scratch.write_all(b"one two").unwrap();
    file::write_all_at(&scratch, b"ONE", 0).unwrap();
    scratch.write_all(b" three").unwrap();
    file::read_exact_at(&scratch, &mut [0; 2], 1).unwrap();
    scratch.write_all(b" four").unwrap();

    let mut all = [0; 18];
    file::read_exact_at(&scratch, &mut all, 0).unwrap();
    assert_eq!(&all, b"ONE two three four");
    let past_the_end = file::read_exact_at(&scratch, &mut all, 1).unwrap_err();
    assert_eq!(past_the_end.kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_file_has_one_id_under_all_of_its_names() {
    let folder = tempfile::tempdir().unwrap();
    let [first, link, other] = ["first", "link", "other"].map(|name| folder.path().join(name));
    let id = file::id_of(&File::create(&first).unwrap()).unwrap();
    fs::hard_link(&first, &link).unwrap();
    File::create(&other).unwrap();

    assert_eq!(file::id_at(&link).unwrap(), id);
    assert_ne!(file::id_at(&other).unwrap(), id);
}

#[test]
fn only_a_file_on_disk_is_regular() {
    let named = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(file::kind_of(named.as_file()).unwrap(), FileKind::Regular);
    assert_eq!(file::kind_at(named.path()).unwrap(), FileKind::Regular);
    assert!(!file::is_null_device(named.path()));

    let (_reader, writer) = io::pipe().unwrap();
    let pipe = file::duplicate(writer).unwrap();
    assert_eq!(file::kind_of(&pipe).unwrap(), FileKind::Pipe);

    let null = Path::new(if cfg!(windows) { "nul" } else { "/dev/null" });
    assert_eq!(file::kind_at(null).unwrap(), FileKind::Other);
    assert!(file::is_null_device(null));
}

#[test]
fn a_line_gives_its_output_and_its_status() {
    let group = process::Group::new().unwrap();
    let child = group.spawn(&mut shell::command("exit 7")).unwrap();
    let status = child.wait_with_output().unwrap().status;
    assert_eq!(process::exit_code(status), Some(7));

    let output = shell::command("echo one&& echo two").output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.lines().collect::<Vec<_>>(), ["one", "two"]);
}

//! Capture files, link layers and tunnels.

mod support;

use support::*;

#[test]
fn standard_input_gives_what_the_file_gives() {
    let piped =
        amqp_inspect().args(["-", "--json"]).pipe_stdin("captures/hello.pcap").unwrap().assert().success();
    assert_eq!(String::from_utf8_lossy(&piped.get_output().stdout), text(&["captures/hello.pcap", "--json"]));
}

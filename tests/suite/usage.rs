//! Help, the habits of tshark users, and the files that packages install.

use crate::support::*;

fn refusal(args: &[&str]) -> String {
    String::from_utf8(
        amqp_inspect()
            .args(args)
            .assert()
            .code(2)
            .get_output()
            .stderr
            .clone(),
    )
    .unwrap()
}

#[test]
fn no_arguments_give_a_short_guide() {
    let guide = refusal(&[]);
    assert!(
        guide.contains("amqp-inspect capture.pcap") && guide.lines().count() < 20,
        "{guide}"
    );
    assert!(guide.lines().all(|line| line.len() <= 80), "{guide}");
}

#[test]
fn habits_work_or_name_our_equivalent() {
    let hello = "captures/hello.pcap";
    assert_eq!(
        text(&["-nn", "-r", hello, "-T", "json"]),
        text(&[hello, "--json"])
    );
    assert_eq!(
        text(&["-nr", hello, "-V"]),
        text(&[hello, "--show", "messages"])
    );
    assert!(refusal(&[hello, "-T", "pdml"]).contains("fields, json or text"));
    assert!(refusal(&[hello, "-x"]).contains("--show frames --full"));
    assert!(refusal(&[hello, "-Y", "tcp.port == 5672"]).contains("not Wireshark's"));
}

#[test]
fn a_trailing_capture_filter_that_cannot_apply_gets_a_tip() {
    let hello = "captures/hello.pcap";
    for (args, tip) in [
        (&["-r", hello, "port", "5672"][..], "'port 5672' is no file"),
        (&[hello, "(tcp port 5672)"], "a capture filter needs -i"),
        (&["-i", "none0", hello], "cannot be used with a file"),
        (
            &["-i", "none0", "-f", "port", "5672"],
            "whole filter in quotes",
        ),
        (
            &["--listen", "0", "--upstream", "127.0.0.1:0", "port", "5672"],
            "no capture filter",
        ),
    ] {
        let said = refusal(args);
        assert!(said.contains(tip), "{said}");
    }
}

#[test]
fn the_packaged_man_page_and_completions_are_current() {
    let files = [
        ("man", "amqp-inspect.1"),
        ("bash", "amqp-inspect.bash"),
        ("zsh", "_amqp-inspect"),
        ("fish", "amqp-inspect.fish"),
    ];
    for (what, file) in files {
        let packaged = std::fs::read_to_string(format!("dist/{file}")).unwrap();
        assert!(
            text(&["--generate", what]) == packaged,
            "run: cargo run -- --generate {what} > dist/{file}"
        );
    }
}

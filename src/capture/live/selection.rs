//! The capture filter of a live capture.

use std::fmt;

use crate::capture::LinkType;

/// Which packets to capture.
pub(crate) enum Selection<'a> {
    /// TCP to or from any of these ports.
    Ports(&'a [u16]),
    /// The user's own filter, in tcpdump's syntax.
    Bpf(&'a str),
}

impl fmt::Display for Selection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Selection::Ports(ports) => {
                let terms: Vec<_> = ports
                    .iter()
                    .map(|port| format!("tcp port {port}"))
                    .collect();
                f.write_str(&terms.join(" or "))
            }
            Selection::Bpf(program) => f.write_str(program),
        }
    }
}

impl Selection<'_> {
    /// Returns the filter to compile. On Ethernet, ports also match behind one or two VLAN tags.
    pub(super) fn program(&self, link: LinkType) -> String {
        let plain = self.to_string();
        match self {
            // `vlan` shifts the offsets of all that follows it, and compiles for Ethernet only.
            Selection::Ports(_) if link == LinkType::ETHERNET => {
                format!("{plain} or (vlan and ({plain} or (vlan and ({plain}))))")
            }
            _ => plain,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vlan_terms_are_for_ethernet_and_come_last() {
        let ports = Selection::Ports(&[1, 2]);
        assert_eq!(
            ports.program(LinkType::LINUX_SLL),
            "tcp port 1 or tcp port 2"
        );
        assert!(
            ports
                .program(LinkType::ETHERNET)
                .starts_with("tcp port 1 or tcp port 2 or (vlan and (tcp port 1")
        );
        assert_eq!(
            Selection::Bpf("host a").program(LinkType::ETHERNET),
            "host a"
        );
    }
}

//! The capture filter of a live capture.

use std::fmt;

use crate::capture::LinkType;

/// Which packets to capture.
pub(crate) enum CaptureFilter<'a> {
    /// TCP to or from any of these ports, and the ICMP errors that reject TCP to them.
    Ports(&'a [u16]),
    /// The user's own filter, in tcpdump's syntax.
    Bpf(&'a str),
}

impl fmt::Display for CaptureFilter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            CaptureFilter::Ports(ports) => {
                let terms: Vec<_> = ports
                    .iter()
                    .map(|port| format!("tcp port {port}"))
                    .collect();
                f.write_str(&terms.join(" or "))
            }
            CaptureFilter::Bpf(program) => f.write_str(program),
        }
    }
}

impl CaptureFilter<'_> {
    /// Returns the filter to compile. On Ethernet, ports also match behind one or two VLAN tags.
    pub(super) fn program(&self, link: LinkType) -> String {
        let CaptureFilter::Ports(ports) = self else {
            return self.to_string();
        };
        let plain = format!("{self} or {}", rejections(ports));
        // `vlan` shifts the offsets of all that follows it, and compiles for Ethernet only.
        if link == LinkType::ETHERNET {
            format!("{plain} or (vlan and ({plain} or (vlan and ({plain}))))")
        } else {
            plain
        }
    }
}

/// Returns a filter for the "destination unreachable" errors that quote TCP to one of these ports.
///
/// Its offsets lead to the ICMP type, the quoted protocol and the quoted destination port. They
/// allow for no IP options in the quote and no IPv6 extension headers, which a SYN does not have.
fn rejections(ports: &[u16]) -> String {
    let is_any_port = |field: &str| {
        let terms = Vec::from_iter(ports.iter().map(|port| format!("{field} = {port}")));
        terms.join(" or ")
    };
    format!(
        "(icmp and icmp[0] = 3 and icmp[17] = 6 and ({})) or \
         (ip6 and ip6[6] = 58 and ip6[40] = 1 and ip6[54] = 6 and ({}))",
        is_any_port("icmp[30:2]"),
        is_any_port("ip6[90:2]")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vlan_terms_are_for_ethernet_and_come_last() {
        let ports = CaptureFilter::Ports(&[1, 2]);
        let plain = ports.program(LinkType::LINUX_SLL);
        assert!(plain.starts_with("tcp port 1 or tcp port 2 or (icmp") && !plain.contains("vlan"));
        assert!(
            ports
                .program(LinkType::ETHERNET)
                .starts_with(&format!("{plain} or (vlan and (tcp port 1"))
        );
        assert_eq!(
            CaptureFilter::Bpf("host a").program(LinkType::ETHERNET),
            "host a"
        );
    }
}

//! Link types, which say what kind of header a captured packet starts with.

/// One of the numbers at <https://www.tcpdump.org/linktypes.html>.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkType(pub u32);

impl LinkType {
    /// BSD loopback.
    pub const NULL: LinkType = LinkType(0);
    pub const ETHERNET: LinkType = LinkType(1);
    pub const PPP: LinkType = LinkType(9);
    pub const RAW_ON_MOST_SYSTEMS: LinkType = LinkType(12);
    pub const RAW_ON_OPENBSD: LinkType = LinkType(14);
    pub const PPP_HDLC: LinkType = LinkType(50);
    pub const PPP_ETHER: LinkType = LinkType(51);
    pub const RAW: LinkType = LinkType(101);
    pub const CISCO_HDLC: LinkType = LinkType(104);
    pub const LOOP: LinkType = LinkType(108);
    pub const LINUX_SLL: LinkType = LinkType(113);
    pub const PFLOG: LinkType = LinkType(117);
    pub const PKTAP_ON_MACOS: LinkType = LinkType(149);
    pub const PPP_WITH_DIRECTION: LinkType = LinkType(204);
    pub const IPV4: LinkType = LinkType(228);
    pub const IPV6: LinkType = LinkType(229);
    pub const NFLOG: LinkType = LinkType(239);
    pub const PKTAP: LinkType = LinkType(258);
    pub const LINUX_SLL2: LinkType = LinkType(276);

    /// Returns the name of a type that we do not read, if it is a common one.
    pub fn name(self) -> Option<&'static str> {
        Some(match self.0 {
            6 => "Token Ring",
            10 => "FDDI",
            11 | 100 | 106 | 123 => "ATM",
            105 | 119 | 163 => "802.11 Wi-Fi",
            107 => "Frame Relay",
            109 => "BSD enc",
            127 => "802.11 Wi-Fi with radiotap",
            130..=137 | 164 | 167 | 168 | 178..=181 => "Juniper",
            147..=162 => "private use",
            186 | 189 | 220 | 249 => "USB",
            187 | 201 | 251 | 254..=256 => "Bluetooth",
            192 => "PPI",
            195 | 215 | 230 => "802.15.4",
            197 => "Endace ERF",
            226 => "Solaris ipnet",
            227 => "CAN bus",
            242 => "IP over InfiniBand",
            252 => "Wireshark's exported PDUs",
            253 => "netlink",
            271 => "vsock",
            290 => "Windows event tracing",
            _ => return None,
        })
    }
}

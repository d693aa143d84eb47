//! Implements live capture with libpcap, through the pcap crate. Only the binary has this module.

#[cfg(target_os = "linux")]
mod forward;

use std::time::Duration;

use amqp_inspect::cli::live::{self, Interface, LiveError, LiveHandle, Mode, Sniffed, Sniffer};
use pcap::{Active, Capture, Device, Error};

pub struct Libpcap;

impl Sniffer for Libpcap {
    fn interfaces(&self) -> Result<Vec<Interface>, LiveError> {
        require_library()?;
        let devices = Device::list().map_err(|error| LiveError::List(cause(error)))?;
        let interface = |device: Device| Interface {
            name: device.name,
            description: device.desc,
            addresses: device
                .addresses
                .iter()
                .map(|address| address.addr)
                .collect(),
            up: device.flags.is_up(),
        };
        Ok(devices.into_iter().map(interface).collect())
    }

    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn LiveHandle>, LiveError> {
        require_library()?;
        // Immediate mode stays off, because in it a stalled reader loses all but a few packets.
        let open = || {
            Capture::from_device(name)?
                .snaplen(live::SNAP_LENGTH)
                .buffer_size(live::KERNEL_BUFFER)
                .timeout(live::KERNEL_DELAY.as_millis() as i32)
                .promisc(mode == Mode::Promiscuous)
                .open()?
                .setnonblock()
        };
        let capture = open().map_err(|error| LiveError::Open {
            name: name.into(),
            cause: cause(error),
        })?;
        Ok(Box::new(Handle(capture)))
    }
}

/// An interface that is open for capture.
struct Handle(Capture<Active>);

impl LiveHandle for Handle {
    fn link_type(&self) -> u32 {
        self.0.get_datalink().0 as u32
    }

    fn filter(&mut self, program: &str) -> Result<(), String> {
        let optimise = true;
        self.0.filter(program, optimise).map_err(cause)
    }

    fn next(&mut self) -> Result<Option<Sniffed<'_>>, String> {
        match self.0.next_packet() {
            Ok(pcap::Packet { header, data }) => Ok(Some(Sniffed {
                since_1970: Duration::new(header.ts.tv_sec as u64, header.ts.tv_usec as u32 * 1000),
                data,
                length: header.len,
            })),
            Err(Error::TimeoutExpired) => Ok(None),
            Err(error) => Err(cause(error)),
        }
    }

    fn dropped(&mut self) -> Option<u64> {
        self.0.stats().ok().map(|stats| stats.dropped.into())
    }
}

/// Fails if libpcap is not installed. Only Linux loads it at run time; elsewhere it is linked.
fn require_library() -> Result<(), LiveError> {
    #[cfg(target_os = "linux")]
    if !forward::is_loaded() {
        return Err(LiveError::NoLibpcap);
    }
    Ok(())
}

/// Returns libpcap's own message, without the prefix that the pcap crate adds.
fn cause(error: Error) -> String {
    match error {
        Error::PcapError(text) => text,
        other => other.to_string(),
    }
}

//! Stands in for libpcap when linking, and loads the real one when a capture starts.
//!
//! This defines each C function that the pcap crate calls, and forwards it to the loaded library.
//! So one binary builds and reads files without libpcap, and captures wherever tcpdump can.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;

/// The library's file name as upstream builds it, and as Debian does.
const NAMES: [&str; 2] = ["libpcap.so.1", "libpcap.so.0.8"];

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: loading runs libpcap's initialisers, just as linking with it would.
    NAMES
        .into_iter()
        .find_map(|name| unsafe { Library::new(name) }.ok())
});

/// Loads libpcap on the first call, and returns whether that worked. The pcap crate must not be
/// used unless it did.
pub fn is_loaded() -> bool {
    LIBRARY.is_some()
}

/// A pointer to one of libpcap's own types, which is only passed through.
type Pointer = *mut c_void;

/// Defines C functions that call libpcap's functions of the same names.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            static REAL: LazyLock<unsafe extern "C" fn($($type),*) $(-> $result)?> = LazyLock::new(|| {
                let library = LIBRARY.as_ref().expect("libpcap is loaded before its first use");
                // SAFETY: the signature is that in pcap.h, and the library is never unloaded.
                *unsafe { library.get(stringify!($name)) }.expect("every libpcap since 1.0 has it")
            });
            // SAFETY: the caller keeps to the contract of the real function.
            unsafe { REAL($($argument),*) }
        }
    )*};
}

forward! {
    fn pcap_findalldevs(list: Pointer, error: *mut c_char) -> c_int;
    fn pcap_freealldevs(list: Pointer);
    fn pcap_create(name: *const c_char, error: *mut c_char) -> Pointer;
    fn pcap_set_snaplen(handle: Pointer, bytes: c_int) -> c_int;
    fn pcap_set_promisc(handle: Pointer, on: c_int) -> c_int;
    fn pcap_set_timeout(handle: Pointer, millis: c_int) -> c_int;
    fn pcap_set_buffer_size(handle: Pointer, bytes: c_int) -> c_int;
    fn pcap_activate(handle: Pointer) -> c_int;
    fn pcap_setnonblock(handle: Pointer, on: c_int, error: *mut c_char) -> c_int;
    fn pcap_datalink(handle: Pointer) -> c_int;
    fn pcap_compile(handle: Pointer, program: Pointer, text: *const c_char, optimise: c_int, mask: c_uint) -> c_int;
    fn pcap_setfilter(handle: Pointer, program: Pointer) -> c_int;
    fn pcap_freecode(program: Pointer);
    fn pcap_next_ex(handle: Pointer, header: Pointer, data: Pointer) -> c_int;
    fn pcap_stats(handle: Pointer, stats: Pointer) -> c_int;
    fn pcap_geterr(handle: Pointer) -> *mut c_char;
    fn pcap_close(handle: Pointer);
}

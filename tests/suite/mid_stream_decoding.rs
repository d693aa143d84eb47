//! mid_stream_decoding

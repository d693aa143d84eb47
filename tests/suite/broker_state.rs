//! broker_state

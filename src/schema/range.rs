//! The summary's account of `--since` and `--until`.

use super::rfc3339;
use crate::model::{Put, RangeSummary, Value, Visitor};

pub fn range(range: &RangeSummary, visitor: &mut dyn Visitor) {
    let fields = |visitor: &mut dyn Visitor| {
        visitor.put_some("since", range.period.since.map(rfc3339).as_ref());
        visitor.put_some("until", range.period.until.map(rfc3339).as_ref());
        visitor.put("messages", range.totals.messages());
        visitor.put("published", range.totals.published);
        visitor.put("delivered", range.totals.delivered);
        visitor.put("trouble_outside", range.trouble_outside);
    };
    visitor.put("range", Value::Map(&fields));
}

//! The syntax tree of a filter, and its evaluation.

use super::condition::Condition;
use super::path::Path;
use crate::model::Fields;
use crate::schema::definitions::Definitions;

#[derive(Clone, Debug)]
pub enum Expression {
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Not(Box<Expression>),
    /// A test of one field. A name without its prefix can stand for several paths, and the test
    /// passes if the value at any of them meets the condition.
    Test(Vec<Path>, Condition),
}

/// The result of an expression, in three-valued logic.
///
/// The values are ordered so that "and" is the minimum of its operands, and "or" the maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    False,
    /// The test is about another type of record, as `routing_key == "a"` is for a finding. So it
    /// neither selects this record nor rules it out.
    NotApplicable,
    True,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Truth {
        if holds { Truth::True } else { Truth::False }
    }
}

impl Expression {
    /// Evaluates the expression for a record. If `applicable` lists fields, a test of any other
    /// field is [`Truth::NotApplicable`]. If it is `None`, every test is either true or false.
    pub fn evaluate(&self, record: &dyn Fields, applicable: Option<&[Definitions]>) -> Truth {
        self.combine(&mut |paths, condition| {
            if let Some(fields) = applicable
                && !paths.iter().all(|path| starts_with_any(path, fields))
            {
                return Truth::NotApplicable;
            }
            condition.holds_in(record, paths).into()
        })
    }

    /// Asks `test` about each test from left to right, and stops as soon as the result is known.
    pub fn combine<'a>(
        &'a self,
        test: &mut impl FnMut(&'a [Path], &'a Condition) -> Truth,
    ) -> Truth {
        match self {
            Expression::And(operands) => {
                let mut result = Truth::True;
                for operand in operands {
                    result = result.min(operand.combine(test));
                    if result == Truth::False {
                        break;
                    }
                }
                result
            }
            Expression::Or(operands) => {
                let mut result = Truth::False;
                for operand in operands {
                    result = result.max(operand.combine(test));
                    if result == Truth::True {
                        break;
                    }
                }
                result
            }
            Expression::Not(operand) => match operand.combine(test) {
                Truth::False => Truth::True,
                Truth::NotApplicable => Truth::NotApplicable,
                Truth::True => Truth::False,
            },
            Expression::Test(paths, condition) => test(paths, condition),
        }
    }

    /// Returns whether `is_wanted` holds for any test in the expression.
    pub fn any_test(&self, is_wanted: &dyn Fn(&[Path], &Condition) -> bool) -> bool {
        match self {
            Expression::And(operands) | Expression::Or(operands) => {
                operands.iter().any(|operand| operand.any_test(is_wanted))
            }
            Expression::Not(operand) => operand.any_test(is_wanted),
            Expression::Test(paths, condition) => is_wanted(paths, condition),
        }
    }
}

/// Returns whether the first step of the path is one of these fields.
fn starts_with_any(path: &Path, fields: &[Definitions]) -> bool {
    let mut fields = fields.iter().copied().flatten();
    fields.any(|field| field.name.as_bytes() == &*path[0].name)
}

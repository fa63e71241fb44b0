//! Gives each subject, such as plans or keys, a small interface of its own.

/// Declares a subject's interface, which borrows a transaction, and the method that lends it.
/// `subject!(PlanStore, OrgTx::plans)` lets callers write `tx.plans().get(id)`.
macro_rules! subject {
    ($name:ident, $transaction:ident::$method:ident) => {
        pub struct $name<'t> {
            pub(crate) tx: &'t mut $transaction,
        }

        impl $transaction {
            pub fn $method(&mut self) -> $name<'_> {
                $name { tx: self }
            }
        }
    };
}
pub(crate) use subject;

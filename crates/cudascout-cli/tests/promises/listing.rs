//! Macros that compile only while an item is as it is listed.

/// A type implements these traits, and the five auto traits that every released type has.
macro_rules! traits {
    ($type:ty: $($bound:path),*) => {
        const _: () = {
            use std::panic::{RefUnwindSafe, UnwindSafe};
            const fn has<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe $(+ $bound)*>() {}
            has::<$type>()
        };
    };
}

/// A type has these methods. A parameter in brackets stands for every type within its bounds.
macro_rules! methods {
    ($type:ident $([$($parameters:tt)*])? { $($name:ident: $signature:ty,)* }) => {
        #[allow(dead_code, clippy::extra_unused_type_parameters, reason = "it is only compiled")]
        const _: () = {
            // Within a trait, the signatures can say `Self`.
            trait Listed {
                fn list$(<$($parameters)*>)?() {}
            }
            impl Listed for $type {
                fn list$(<$($parameters)*>)?() {
                    $(let _: $signature = Self::$name;)*
                }
            }
        };
    };
}

/// A method gives an `impl Iterator` of this item. Callers see its auto traits too.
macro_rules! iterator {
    ($method:path: fn($receiver:ty) -> $item:ty) => {
        #[allow(dead_code, reason = "it is only compiled")]
        const _: () = {
            use std::panic::{RefUnwindSafe, UnwindSafe};
            fn list<'a>(
                receiver: $receiver,
                _: &'a (),
            ) -> impl Iterator<Item = $item> + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe
            {
                $method(receiver)
            }
        };
    };
}

/// An enum has these variants.
macro_rules! variants {
    ($type:ident: $($variant:ident),*) => {
        const _: &[$type] = &[$($type::$variant),*];
    };
}

//! The `#[test]` of `tests/it`. It registers a function with the harness in `tests/it/support/harness.rs`.

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn test(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut from_keyword = function.clone().into_iter().skip_while(|token| token.to_string() != "fn");
    let name = from_keyword.nth(1).expect("#[test] goes on a function");
    let registration = format!(
        "inventory::submit! {{
            crate::support::harness::TestCase {{ path: concat!(module_path!(), \"::{name}\"), run: {name} }}
        }}"
    );
    function.into_iter().chain(registration.parse::<TokenStream>().unwrap()).collect()
}

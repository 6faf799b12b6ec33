//! `GET /admin/spend`.

use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_engine::spending::{Ledger, Selection, Standing};

use super::{
    Response,
    endpoint::{QueryString, wants_csv},
    respond,
    roles::{Role, Visitor},
};

pub async fn spend(ledger: &Ledger, visitor: &Visitor, query: &QueryString<'_>) -> Result<Response, ApiError> {
    const NAMES: [&str; 4] = ["by", "since", "until", "format"];
    if query.keys().any(|name| !NAMES.contains(&&**name)) {
        return Err(ApiError::invalid("query", "Spending can be asked for with `by`, `since`, `until` and `format`."));
    }
    let [by, since, until, _] = NAMES.map(|name| query.get(name).map(|value| &**value));
    let is_csv = wants_csv(query)?;
    let mut selection = Selection::parse(by, since, until).map_err(|message| ApiError::invalid("query", message))?;
    selection.user = visitor.confined_below(Role::Viewer);
    let failed = |fault| ApiError::unavailable("store_unavailable", format!("There is no report: {fault}."));
    let report = ledger.report(selection).await.map_err(failed)?;
    if is_csv {
        return Ok(respond::csv(report.to_csv()));
    }
    let described = |whose: &str, all: Vec<Standing>| {
        let each = all.iter().map(|it| json!({whose: it.name, "amount": it.amount, "per": it.per, "spent": it.spent}));
        each.collect::<Vec<_>>()
    };
    let mut reply = report.to_json();
    reply["budgets"] = match visitor.role {
        Role::User => json!([]),
        _ => [described("team", ledger.budgets.of_teams()), described("key", ledger.budgets.of_keys())].concat().into(),
    };
    Ok(respond::json(&reply))
}

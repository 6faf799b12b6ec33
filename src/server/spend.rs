//! `GET /admin/spend`.

use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_engine::spending::{Ledger, Selection};

use super::{
    Response,
    endpoint::{QueryString, wants_csv},
    respond,
};

pub async fn spend(ledger: &Ledger, query: &QueryString<'_>) -> Result<Response, ApiError> {
    const NAMES: [&str; 4] = ["by", "since", "until", "format"];
    if query.keys().any(|name| !NAMES.contains(&&**name)) {
        return Err(ApiError::invalid("query", "Spending can be asked for with `by`, `since`, `until` and `format`."));
    }
    let [by, since, until, _] = NAMES.map(|name| query.get(name).map(|value| &**value));
    let is_csv = wants_csv(query)?;
    let selection = Selection::parse(by, since, until).map_err(|message| ApiError::invalid("query", message))?;
    let failed = |fault| ApiError::unavailable("store_unavailable", format!("There is no report: {fault}."));
    let report = ledger.report(selection).await.map_err(failed)?;
    if is_csv {
        return Ok(respond::csv(report.to_csv()));
    }
    let budgets = ledger.budgets.all().into_iter();
    let mut reply = report.to_json();
    reply["budgets"] = budgets
        .map(|(key, budget, spent)| json!({"key": key, "amount": budget.amount, "per": budget.per.name(), "spent": spent}))
        .collect();
    Ok(respond::json(&reply))
}

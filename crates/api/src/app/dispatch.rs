//! The only way into an operation: check the scope, parse the input, run, log a failure.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use teamlore_core::{
    Error, Problem, Result,
    access::{Actor, Scope},
    operation::{Method, Operation, Parser, Spec, for_agents::ForAgents, schema},
    projects::CreatedProject,
};
use tracing::Instrument;
use utoipa::{PartialSchema, ToSchema};

use crate::app::{context::Context, threads};

pub(crate) struct Reply {
    pub http_status: u16,
    pub body: Value,
}

type Handler = dyn Fn(Context, Value) -> BoxFuture<'static, Result<Reply>> + Send + Sync;

/// An operation's contract, paired with the function that carries it out.
pub struct Endpoint {
    pub spec: Spec,
    pub description: String,
    /// A flat JSON schema.
    pub input: Value,
    /// This field and those below, up to `statuses`, copy the [`Operation`] items of the same names.
    pub other_scope: Option<Scope>,
    pub also_needs: &'static [Scope],
    pub(crate) raw_fields: &'static [&'static str],
    pub(crate) is_repeatable: bool,
    pub(crate) for_agents: ForAgents,
    pub(crate) hide_credential: fn(&mut Value),
    pub(crate) statuses: &'static [u16],
    pub(crate) output: fn() -> OutputSchema,
    handler: Box<Handler>,
}

pub(crate) struct OutputSchema {
    pub name: String,
    pub schema: Value,
    /// The named schemas that it refers to.
    pub components: Vec<(String, Value)>,
}

fn output_schema<T: ToSchema>() -> OutputSchema {
    let mut components = Vec::new();
    T::schemas(&mut components);
    OutputSchema {
        name: T::name().into_owned(),
        schema: json!(<T as PartialSchema>::schema()),
        components: components.into_iter().map(|(name, it)| (name, json!(it))).collect(),
    }
}

impl Endpoint {
    pub(crate) fn new<O, F>(run: fn(Context, O) -> F) -> Self
    where
        O: Operation,
        F: Future<Output = Result<O::Output>> + Send + 'static,
    {
        let mut input = schema::inlined::<O>();
        let description = input.as_object_mut().and_then(|it| it.shift_remove("description"));
        let parser = Arc::new(Parser::<O>::default());
        let handler = move |context: Context, input| {
            let parser = Arc::clone(&parser);
            async move {
                let input = parser.parse(input)?;
                for &scope in O::ALSO_NEEDS.iter().chain(&input.scope_for_input()) {
                    context.actor.require(scope)?;
                }
                let output = run(context, input).await?;
                Ok(Reply { http_status: O::status(&output), body: serde_json::to_value(output)? })
            }
            .boxed()
        };
        Self {
            spec: O::SPEC,
            description: description.as_ref().and_then(Value::as_str).unwrap_or_default().into(),
            input,
            other_scope: O::OTHER_SCOPE,
            also_needs: O::ALSO_NEEDS,
            raw_fields: O::RAW_FIELDS,
            is_repeatable: O::IS_REPEATABLE,
            for_agents: O::FOR_AGENTS,
            hide_credential: O::hide_credential,
            statuses: O::STATUSES,
            output: output_schema::<O::Output>,
            handler: Box::new(handler),
        }
    }

    /// Fails unless `actor` has a scope that lets them call the operation.
    pub(crate) fn admit(&self, actor: &Actor) -> Result<()> {
        if self.other_scope.is_some_and(|scope| actor.can(scope)) {
            return Ok(());
        }
        actor.require(self.spec.scope)
    }

    pub(crate) async fn call(&self, mut context: Context, input: Value) -> Result<Reply> {
        self.admit(&context.actor)?;
        let span =
            tracing::info_span!("operation", name = self.spec.name, org = context.actor.org.0);
        context.new_projects = Arc::default();
        let _page_permit = match self.spec.method {
            Method::Get => context.app.capacity.admit_page(context.actor.org, &input).await,
            _ => None,
        };
        let is_large = threads::is_large(&input);
        let run = (self.handler)(context.clone(), input).instrument(span);
        let mut reply = if is_large { threads::on_own_thread(run).await? } else { run.await? };
        // The write is committed, so failing to look these up must not fail it.
        let created = context.created_projects().await.map_err(report).unwrap_or_default();
        if !created.is_empty()
            && let Some(fields) = reply.body.as_object_mut()
        {
            fields.insert(CreatedProject::FIELD.into(), json!(created));
        }
        Ok(reply)
    }
}

/// The caller's view of an error. Its cause goes to the log alone.
pub fn report(error: Error) -> Problem {
    if let Some(cause) = std::error::Error::source(&error) {
        tracing::error!(code = %error.code, "{cause}");
    }
    error.into_problem()
}

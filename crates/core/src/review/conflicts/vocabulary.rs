//! What the conflict rules know about English and about engineering. One group a line.

use std::{collections::HashMap, sync::LazyLock};

use rust_stemmers::{Algorithm, Stemmer};

pub(super) const FILLER: &str = "a an the this that these those it its our we you your they their us \
    them there here of to in on at by for from with as into onto over per via through up down off out \
    about around and or than then also just still now currently always ever any anything all every \
    everyone everything each both some other only exactly what which who where how whole entire \
    like too very really s please set sure even size length long total number";

pub(super) const NEGATIONS: &str =
    "not no never cannot without nothing nobody none neither nor avoid";

/// A negation reaches no further than these.
pub(super) const CLAUSE_BREAKS: &str =
    "so because since but although unless until instead rather while whereas when if once";

/// Verbs that say little about the topic.
pub(super) const LIGHT_VERBS: &str = "is are was were be been being has have had do does did will would \
    can could should must may might use run get got go goes make made take happen come sit live stay \
    handle drive ship receive give put remain last hold say declare carry let provide treat upgrade bump";

/// Verbs after which a name is what is claimed, not what the claim is about.
pub(super) const VERBS: &str = "own store keep host write written read build built deploy manage send \
    sent post listen point serve target maintain pass render partition sign encrypt default belong report format talk connect require \
    need cut install prefer call";

/// After these, two different values are usually both true.
pub(super) const MANY_VALUED: &str = "support accept depend include allow retry translate notify \
    notification integrate expose subscribe consume emit cover offer available compatible also mirror \
    replicate trigger alert test publish can scan work open export";

/// Written like names, but used as plain nouns.
pub(super) const COMMON_ACRONYMS: &str = "API APIs CI CD CLI CPU DB GPU HTTP ID IDs IP ML MR OOM OS PR QA RAM SDK SQL TTL UI URL URLs VM";

/// Before its verb, a number after one of these says which one is meant.
pub(super) const NUMBERED: &str = "adr rfc pr issue ticket bug incident error code status step phase part \
    item note fact rule option case test task job worker shard server host service team";

/// The first word of a line stands for the others.
const SYNONYMS: &str = "\
    production prod\ndevelopment dev\ndatabase db\nrepository repo\npostgres postgresql pg\n\
    kubernetes k8s\nconfig configuration\nenvironment env\nauthentication auth authenticate\n\
    keep kept retain retention store stored\ndelete remove purge drop torn prune\n\
    port listen\npackage dependency\nchange edit modify update\nexpire expiry expiration valid ttl lifetime\nrequest call\n\
    pin lock\nstart begin kick launch\ndirect directly\nown owner ownership maintain\n\
    send sent\nbuild built\nwrite written\napprove approval\nminimum min least\nmaximum max most limit cap throttle ceiling\n\
    js javascript\nnode nodejs\ngo golang\nreplica pod instance\nnightly night\nweekly week\ndaily day";

/// `yes words | no words`. A leading `!` marks a no word that negates by itself.
const OPPOSITES: &str = "\
    !enable activate | disable deactivate\n\
    !allow permit | forbid forbidden prohibit ban disallow deny block\n\
    !require need mandatory necessary compulsory | optional unnecessary voluntary advisory\n\
    !include | exclude omit ignore skip\n!safe | unsafe dangerous\n!sensitive | insensitive\n\
    public | private\ninternal | external\nopen | closed\nbefore | after\n\
    ascending asc | descending desc\nsynchronous synchronously sync | asynchronous asynchronously async\n\
    automatic automatically | manual manually\nmutable | immutable\nstateful | stateless\n\
    true | false\nsucceed | fail\nincrease raise | decrease reduce\nhigh higher highest | low lower lowest\n\
    uppercase | lowercase\ninclusive | exclusive\neager eagerly | lazy lazily\nfast faster | slow slower\n\
    hard | soft\naccept | reject refuse\nnewest | oldest\nshared | dedicated\nlocally | remotely\n\
    persistent permanent durable | ephemeral temporary volatile\ninside | outside\nopt_in | opt_out\n\
    server_side | client_side\nstatic statically | dynamic dynamically\nbig_endian | little_endian\n\
    parallel concurrently | serial serially sequential sequentially\nread_only | writable read_write\n\
    absolute | relative\noptimistic | pessimistic\nvisible shown | hidden\nsingular | plural\n\
    explicit explicitly | implicit implicitly\nhorizontal horizontally | vertical vertically\n\
    strict | lenient\nlossy | lossless\nonline | offline\nabove | below\nearly | late\nleft | right\n\
    prefix | suffix\nstrong strongly | eventual eventually weak\nround_up | round_down\n\
    allowlist | denylist blocklist\nforeground | background\nincremental | full\nstable | flaky unstable";

/// Claims about different members of one line are about different things.
const SCOPES: &str = "\
    production staging development qa sandbox preview local\nminimum maximum default average\n\
    eu us apac\ninbound outbound\nliveness readiness\ntraining inference\ningress egress\nfrontend backend\nios android web\nlinux macos windows\n\
    cpu memory disk\np50 p90 p95 p99\nunit integration e2e smoke\nfree paid enterprise";

/// Where one member of a line is used, the others usually are not.
const RIVALS: &str = "\
    postgres mysql mariadb sqlite mongodb dynamodb cassandra cockroachdb oracle redis memcached valkey\n\
    kafka rabbitmq sqs nats pulsar kinesis pubsub\nnpm pnpm yarn bun\npip poetry uv pipenv conda\n\
    maven gradle bazel\nwebpack vite esbuild rollup parcel turbopack\nreact vue angular svelte\n\
    jest vitest mocha\ncypress playwright selenium puppeteer\npytest unittest\nblack ruff prettier biome\n\
    flyway liquibase alembic sqitch\nterraform pulumi cloudformation cdk opentofu\nhelm kustomize\n\
    argocd argo flux spinnaker\njenkins circleci buildkite travis teamcity\ngithub gitlab bitbucket\n\
    aws gcp azure\ns3 gcs minio\nnginx envoy haproxy traefik caddy apache\n\
    cloudfront cloudflare fastly akamai\ndatadog prometheus dynatrace honeycomb\nloki splunk elasticsearch opensearch algolia solr\n\
    sentry rollbar bugsnag\npagerduty opsgenie\njira linear asana trello\nconfluence notion\nslack discord\n\
    auth0 okta keycloak cognito\nstripe adyen braintree\nsendgrid mailgun postmark ses\n\
    launchdarkly unleash flagsmith\nrenovate dependabot\nalpine debian ubuntu distroless\n\
    twilio vonage plivo\ncocoapods carthage swiftpm\nairflow dagster prefect luigi\nsnowflake bigquery redshift databricks clickhouse\n\
    pytorch tensorflow jax\ndocker podman\ngcc clang\ncmake meson\nistio linkerd\neslint oxlint\nrs256 hs256 es256\n\
    python java kotlin rust ruby typescript scala php elixir\njson yaml toml xml protobuf avro csv parquet\n\
    grpc graphql soap\ntcp udp\nbcrypt argon2 argon2id scrypt pbkdf2\ngzip brotli zstd\n\
    snake_case camelcase pascalcase kebab\ntabs spaces\ndebug info warn\nutc cet est pst\nsquash rebase\nmain master develop trunk\n\
    monday tuesday wednesday thursday friday saturday sunday\nhourly nightly weekly monthly quarterly";

pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

pub(super) fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// One side of a pair of opposites.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pole {
    pub pair: usize,
    pub is_no: bool,
    pub negates: bool,
}

/// What is known about a stem.
#[derive(Clone, Debug, Default)]
pub(super) struct Sense {
    pub same_as: Option<String>,
    pub pole: Option<Pole>,
    pub scope: Option<usize>,
    pub rivalry: Option<usize>,
    pub light: bool,
    pub verb: bool,
    pub many_valued: bool,
}

pub(super) static SENSES: LazyLock<HashMap<String, Sense>> = LazyLock::new(|| {
    let mut senses = HashMap::<String, Sense>::new();
    let mut teach = |words: &str, learn: &dyn Fn(&mut Sense)| {
        words.split_whitespace().for_each(|word| learn(senses.entry(stem(word)).or_default()));
    };
    for line in SYNONYMS.lines() {
        teach(line, &|sense| sense.same_as = line.split(' ').next().map(stem));
    }
    for (pair, line) in OPPOSITES.lines().enumerate() {
        let negates = line.starts_with('!');
        for (side, words) in line.trim_start_matches('!').split('|').enumerate() {
            teach(words, &|sense| sense.pole = Some(Pole { pair, is_no: side == 1, negates }));
        }
    }
    for (group, line) in SCOPES.lines().enumerate() {
        teach(line, &|sense| sense.scope = Some(group));
    }
    for (group, line) in RIVALS.lines().enumerate() {
        teach(line, &|sense| sense.rivalry = Some(group));
    }
    teach(LIGHT_VERBS, &|sense| (sense.light, sense.verb) = (true, true));
    teach(VERBS, &|sense| sense.verb = true);
    teach(MANY_VALUED, &|sense| (sense.many_valued, sense.verb) = (true, true));
    senses
});

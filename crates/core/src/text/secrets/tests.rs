use proptest::prelude::*;

use super::*;

#[test]
fn credentials_are_found_and_named() {
    // Joined here so that no scanner takes this file for a leak.
    let random = "r8Kq2LmZ4vXw9TbN3cYh7JdF5sGp1AeU6oWi";
    for (text, sort) in [
        (format!("use ghp_{random}"), "a GitHub token"),
        (format!("密钥是ghp_{random}"), "a GitHub token"),
        (format!("AKIA{}", "Q7R2M4X9ZK3WP5TB"), "a service's token"),
        (format!("xoxb-{}-{random}", 2_481_937_465_u64), "a service's token"),
        (crate::identity::keys::Secret::random().expose().to_owned(), "a Teamlore key"),
        ("postgres://app:hunter2pass@db/app".into(), "a password in a URL"),
        ("redis://:s3cr3t!x@cache:6379".into(), "a password in a URL"),
        (format!("curl -H 'Authorization: Bearer {random}'"), "an authorization header"),
        (format!("aws_secret_access_key = {random}"), "a password or key"),
        ("DB_PASS=Xk9mQ2vLp8zR4w".into(), "a password or key"),
        ("**Password:** Xk9mQ2vLp8zR4w".into(), "a password or key"),
        ("<password>Xk9mQ2vLp8zR4w</password>".into(), "a password or key"),
        ("- name: DB_PASSWORD\n  value: Xk9mQ2vLp8zR4w".into(), "a password or key"),
        ("mysql -u root -pXk9mQ2vLp8zR4w".into(), "a password in a command"),
        ("curl -u admin:Xk9mQ2vLp8zR4w example.com".into(), "a password in a command"),
        ("CREATE ROLE app PASSWORD 'Xk9mQ2vLp8zR4w';".into(), "a password or key"),
        (format!("hvs.{random}"), "a service's token"),
        ("The admin password is Winter2026!".into(), "a password or key"),
        (format!("-----BEGIN RSA PRIVATE {}-----\n{random}", "KEY"), "a private key"),
    ] {
        assert_eq!(find(&text).first().map(|found| found.sort), Some(sort), "{text}");
    }
}

#[test]
fn secrets_are_found_by_the_words_around_them() {
    // Each text has `§` where the secret goes, so that no scanner takes this file for a leak.
    let cases: [(&str, &[&str]); 3] = [
        (
            "Vq7mK2xLp9Rt",
            &[
                "The password for the staging database is §.",
                "The password for db1.shop.test has been changed to `§`",
                "Password for the admin panel: §",
                "The admin password (for Grafana) is §",
                "app:§@tcp(db:3306)/shop",
                "htpasswd -b .htpasswd app §",
                "Use § as the root password.",
                "Server=db;Database=shop;User Id=sa;Pwd=§;",
                "jdbc:postgresql://db/shop?user=app&password=§",
                "CREATE USER app IDENTIFIED BY '§';",
                "sshpass -p § ssh deploy@web1",
                "redis-cli -h cache -a § ping",
                "docker login -u ci -p § registry.test",
                "keytool -list -storepass §",
                "deploy --client-secret §",
                "postgres://shop:§@localhost/shop",
            ],
        ),
        (
            "4f1c9a7e02b85d36c7e94a1b60f2d583",
            &[
                "MAILGUN_KEY=§",
                "mailgunKey: '§'",
                "API_TOKEN_PROD=§",
                "The API key for the tax service is §",
                "The Mailgun key for production is §",
                "Authorization: Token §",
                "Authorization: §",
                "aws configure set aws_secret_access_key §",
                "https://files.test/a.zip?X-Amz-Expires=60&X-Amz-Signature=§",
                "https://shop.blob.test/a?sv=2022&sig=§",
                "https://chat.test/api/webhooks/1234567/§",
                "git clone https://§@git.test/shop",
                "dapi§",
            ],
        ),
        ("marmalade42", &["DB_PASSWORD=§", "mysql -p§ shop", "ALTER ROLE app WITH PASSWORD '§'"]),
    ];
    for (secret, texts) in cases {
        let is_kept = |text: &&&str| mask(&text.replace('§', secret)).contains(secret);
        assert_eq!(Vec::from_iter(texts.iter().filter(is_kept)), [] as [&&str; 0]);
    }
}

#[test]
fn talk_about_credentials_is_fine() {
    let documented_key = format!("AKIA{}", "IOSFODNN7EXAMPLE");
    for text in [
        &documented_key,
        "postgres://shop:shop@localhost",
        "amqp://shop:shop@rabbit:5672",
        "http://localhost:5173?login=qa@shop.test",
        "http://[::1]:5173#user=qa@shop.test",
        "https://shop.test?from=a:b1c2@shop.test",
        "System.Web, Version=4.0.0.0, PublicKeyToken=b03f5f7f11d50a3a",
        "cache_key: 3f786850e387550fdab836ed7e6dc881de23001b",
        "key: cargo-3f786850e387550fdab836ed7e6dc881de23001b",
        "The token bug is fixed in 3f786850e387550fdab836ed7e6dc881de23001b.",
        "The password for the staging database is in 1Password.",
        "The password for the staging database is kept in Vault, under secret/staging/db1.",
        "CREATE USER app IDENTIFIED BY 'new_password';",
        "The password for the staging database is PostgreSQL's default.",
        "The cache key for the build is 3f786850e387550fdab836ed7e6dc881de23001b.",
        "Authorization: Bearer $TOKEN",
        "docker run -p 5432:5432 -e POSTGRES_PASSWORD=postgres postgres",
        "See src/hooks/useCheckoutSessionV2Handler.ts",
        "postgres://user:${PASSWORD}@db/app",
        "postgres://postgres:postgres@localhost:5432/test",
        "https://ci:$CI_JOB_TOKEN@git.example.com/app.git",
        "TOKEN=<your token>",
        "Fixed in 3f786850e387550fdab836ed7e6dc881de23001b.",
        "The password is rotated every 90 days; the token is short-lived.",
        "The token is base64url-encoded and the secret is HMAC-SHA256.",
        "api_key = os.environ['API_KEY']",
        "password: process.env.DB_PASSWORD",
        "secret: prod/payments/stripe-v2",
        "existingSecret: redis-auth-7f9c8d6b5",
        "password: Argon2PasswordHasher",
        "Unexpected token: Utf8BomMarker",
        "We hash each password with Argon2id, and mysql -p prompts for one.",
        "let token = getAccessTokenForUser;",
        "Keys start with -----BEGIN PRIVATE KEY----- and end likewise.",
        "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
        "http://localhost:3000/@scope/package",
    ] {
        assert_eq!(find(text), [], "{text}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_key_never_survives_masking_or_reaches_a_refusal(
        before in "\\PC{0,40}", key in "ghp_[A-Za-z0-9]{36}", after in "\\PC{0,40}",
    ) {
        let text = format!("{before} {key} {after}");
        prop_assert!(!mask(&text).contains(&key));
        let refusal = screen_text(&text, "content").unwrap_err().to_string();
        prop_assert!(!refusal.contains(&key[4..]));
    }
}

//! The real `teamlore` binary, as a server and as a client.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, ExitStatus, Output, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use super::Caller;

/// A shell in an empty folder, with none of the developer's Teamlore settings.
pub struct Terminal {
    pub folder: TempDir,
    settings: Vec<(&'static str, String)>,
}

impl Terminal {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), settings: Vec::new() }
    }

    pub fn of(caller: &Caller) -> Self {
        Self::new().with("TEAMLORE_URL", &caller.url).with("TEAMLORE_TOKEN", &caller.key)
    }

    pub fn with(mut self, setting: &'static str, value: &str) -> Self {
        self.settings.push((setting, value.into()));
        self
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_teamlore-under-test"));
        for (name, _) in std::env::vars().filter(|(name, _)| {
            ["TEAMLORE_", "GITHUB_", "GITLAB_", "CI_", "ACTIONS_"]
                .iter()
                .any(|it| name.starts_with(it))
        }) {
            command.env_remove(name);
        }
        command
            .env("TEAMLORE_DATA_DIR", self.path())
            .env("TEAMLORE_CONFIG_DIR", self.path().join("config"))
            .env("TEAMLORE_CACHE_DIR", super::cache_folder());
        command.envs(self.settings.clone()).current_dir(self.path()).args(arguments);
        command
    }

    pub async fn run(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        tokio::task::spawn_blocking(|| child.wait_with_output().unwrap()).await.unwrap()
    }

    pub async fn typing(&self, arguments: &[&str], input: &str) -> String {
        let output = self.run(arguments, input.as_bytes()).await;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub async fn ok(&self, arguments: &[&str]) -> String {
        self.typing(arguments, "").await
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[arguments, &["--json"]].concat()).await).unwrap()
    }

    /// Checks that the command fails, saying `words`.
    pub async fn fails(&self, arguments: &[&str], words: &str) {
        let output = self.run(arguments, b"").await;
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(words), "no `{words}` in: {said}");
    }

    /// Runs `teamlore serve` until it says that it is ready.
    pub async fn serve(&self) -> Served {
        self.serve_at("127.0.0.1:0").await
    }

    pub async fn serve_at(&self, address: &str) -> Served {
        // Installs the programs and the model, which two first starts need not both do.
        super::database_url().await;
        super::shared::embedder().await;
        let log = self.path().join("serve.log");
        let mut command = self.command(&["serve", "--listen", address]);
        command.stdout(Stdio::piped()).stderr(fs::File::create(&log).unwrap());
        let mut served = Served(command.spawn().unwrap());
        let mut first_line = String::new();
        BufReader::new(served.0.stdout.as_mut().unwrap()).read_line(&mut first_line).unwrap();
        assert!(first_line.contains("is ready"), "{}", fs::read_to_string(log).unwrap());
        served
    }

    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let identity = [
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
        ];
        let output = Command::new("git")
            .current_dir(self.path())
            .args(identity)
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Makes the folder a clone of the repository `shop`.
    pub fn in_checkout(self) -> Self {
        self.git(&["init", "--quiet", "--initial-branch", "main"]);
        self.git(&["remote", "add", "origin", "git@example.com:acme/shop.git"]);
        // This terminal's own settings are in the same folder.
        self.write(".git/info/exclude", "/config/\n");
        self
    }

    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).unwrap().trim().into()
    }
}

pub struct Served(Child);

impl Served {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn stop(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.0.wait().unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            self.signal(Signal::SIGTERM);
            self.0.wait().unwrap();
        }
    }
}

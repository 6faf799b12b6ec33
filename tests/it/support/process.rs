//! The `pointsman` binary, in a folder of its own.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Once},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Backend, CERTIFICATES, PATIENCE, backends_use_tls, eventually};

#[derive(Clone)]
pub struct Project {
    folder: Arc<TempDir>,
    environment: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{self:?}");
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }
}

impl Project {
    pub fn empty() -> Self {
        // Once, so that tests running side by side do not all download the encoder.
        static DOWNLOAD: Once = Once::new();
        let fresh = || Self { folder: Arc::new(TempDir::new().unwrap()), environment: Vec::new() };
        DOWNLOAD.call_once(|| {
            rustls::crypto::aws_lc_rs::default_provider().install_default().unwrap();
            let project = fresh();
            project.write("routes.yaml", "routes: [{name: a, utterances: [hello], reply: hi}]");
            project.run(&["route", "hello"]).success();
        });
        if backends_use_tls() { fresh().trusting_backends() } else { fresh() }
    }

    pub fn trusting_backends(self) -> Self {
        self.env("SSL_CERT_FILE", CERTIFICATES.join("cert.pem").display())
    }

    pub fn new(config: &str) -> Self {
        let project = Self::empty();
        project.write("routes.yaml", config);
        project
    }

    pub fn copy_of(folder: &str) -> Self {
        let project = Self::empty();
        for file in walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file())
        {
            project.write(file.path().strip_prefix(folder).unwrap().to_str().unwrap(), fs::read(file.path()).unwrap());
        }
        project
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.push((name.into(), value.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// As editors save: to another name, and then by renaming.
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write("saving.tmp", content);
        fs::rename(self.path("saving.tmp"), self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The store's files that have these bytes.
    pub fn stored_with(&self, text: impl AsRef<[u8]>) -> Vec<PathBuf> {
        let files = walkdir::WalkDir::new(self.path(".pointsman")).into_iter().flatten().map(|it| it.into_path());
        let has = |bytes: Vec<u8>| memchr::memmem::find(&bytes, text.as_ref()).is_some();
        files.filter(|file| fs::read(file).is_ok_and(has)).collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pointsman"));
        let is_ours = |name: &String| {
            ["POINTSMAN_", "BACKEND_", "OTEL_"].iter().any(|prefix| name.starts_with(prefix))
                || name.ends_with("_API_KEY")
        };
        for name in std::env::vars().map(|(name, _)| name).filter(is_ours) {
            command.env_remove(name);
        }
        // So that `init` finds only the servers that a test has started.
        command.envs(["OLLAMA_HOST", "LM_STUDIO_API_BASE"].map(|name| (name, "none://")));
        command.args(arguments).current_dir(self.folder.path()).envs(self.environment.clone()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// For a command that calls the test's own backends, which must go on running meanwhile.
    pub async fn run_beside(&self, arguments: &[&str]) -> Output {
        let project = self.clone();
        let arguments = arguments.iter().map(|it| it.to_string()).collect::<Vec<_>>();
        let running = move || project.run(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        tokio::task::spawn_blocking(running).await.unwrap()
    }

    /// Starts a gateway, and returns once it has its port. It may not be ready yet.
    pub async fn launch(&self) -> Gateway {
        self.launch_with(&["serve", "--listen", "127.0.0.1:0"]).await
    }

    pub async fn launch_with(&self, arguments: &[&str]) -> Gateway {
        let logs = TempDir::new().unwrap();
        let file = |name| fs::File::create(logs.path().join(name)).unwrap();
        let child = self.command(arguments).stdout(file("out")).stderr(file("log")).spawn().unwrap();
        let client = reqwest::Client::builder().no_proxy().no_gzip().no_deflate().timeout(PATIENCE).build().unwrap();
        let mut gateway = Gateway { project: self.clone(), origin: String::new(), client, child, logs };
        gateway.await_while_running(|gateway| !gateway.logged("starting").is_empty()).await;
        gateway.origin = format!("http://{}", gateway.logged("starting")[0]["address"].as_str().unwrap());
        gateway
    }

    /// A gateway that starts moves the whole inbox into the tables.
    pub async fn empty_inbox(&self) {
        let _moving = self.serve().await;
        let notes = || walkdir::WalkDir::new(self.path(".pointsman/inbox")).min_depth(2).into_iter().flatten().count();
        eventually("the inbox is empty", async || notes() == 0).await;
    }

    pub async fn serve(&self) -> Gateway {
        let mut gateway = self.launch().await;
        gateway.await_while_running(|gateway| gateway.stdout().contains("Try:")).await;
        gateway
    }
}

/// Killed when dropped.
pub struct Gateway {
    pub project: Project,
    pub origin: String,
    pub client: reqwest::Client,
    child: Child,
    logs: TempDir,
}

impl Gateway {
    pub async fn start(config: &str) -> Self {
        Project::new(config).serve().await
    }

    /// One route, `main`, to one backend, `model`, with these further settings of the backend.
    pub async fn before(backend: &Backend, settings: &str) -> Self {
        Self::start(&format!(
            "backends: {{model: {{url: '{}', {settings}}}}}\nroutes: [{{name: main, backend: model}}]",
            backend.url
        ))
        .await
    }

    async fn await_while_running(&mut self, holds: fn(&Self) -> bool) {
        eventually("the gateway has started", async || {
            assert!(self.child.try_wait().unwrap().is_none(), "the gateway ended: {}", self.log());
            holds(self)
        })
        .await;
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.logs.path().join("out")).unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join("log")).unwrap()).into()
    }

    /// The log's lines that have this message.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        self.log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|line| line["message"] == message)
            .collect()
    }

    /// The log's line for the request that got this reply.
    pub async fn line_of(&self, reply: &super::Reply) -> Value {
        let find =
            || self.logged("request").into_iter().find(|line| line["request_id"] == reply.header("x-request-id"));
        eventually("the request is logged", async || find().is_some()).await;
        find().unwrap()
    }

    pub async fn await_log(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), async || self.log().contains(text)).await;
    }

    /// Saves a file, and returns whether the reload that followed was accepted.
    pub async fn edit(&self, name: &str, content: impl AsRef<[u8]>) -> bool {
        self.reload_after(|| self.project.save(name, content)).await
    }

    pub async fn reload_after(&self, change: impl FnOnce()) -> bool {
        let before = self.metric("config_reloads_total", &[]).await;
        change();
        self.await_metric("config_reloads_total", &[], before + 1.0).await;
        self.metric("config_last_reload_successful", &[]).await == 1.0
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("kill").args([&format!("-{name}"), &self.child.id().to_string()]).status().unwrap().success()
        );
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        eventually("the gateway has ended", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap().code()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the end of the gateway's log:\n{}",
                &log[log.ceil_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}

//! Serves the page, read-only, to whoever on this machine knows its URL.

use std::io::{self, Cursor};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use serde::Serialize;
use tiny_http::{Header, Method, Request};

use super::data::{self, Since};
use crate::JobId;
use crate::history::{History, JobRecord};
use crate::view::JobWatcher;

/// How many jobs' statuses stay in memory between requests.
const WATCHED_JOBS: usize = 4;

type Response = tiny_http::Response<Cursor<Vec<u8>>>;

/// A listening socket on the loopback interface.
pub struct Server {
    http: Arc<tiny_http::Server>,
    site: Arc<Site>,
}

struct Site {
    token: String,
    history: History,
    /// The most recently used is last.
    watchers: Mutex<Vec<JobWatcher>>,
}

/// Stops a server in the background when it is dropped.
pub struct Serving(Arc<tiny_http::Server>);

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.unblock();
    }
}

impl Server {
    /// Listens on `port`, or on a free one if that is 0.
    pub fn bind(port: u16) -> Result<Self> {
        let http = tiny_http::Server::http((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot listen on 127.0.0.1:{port}: {error}"))?;
        let site = Site { token: super::secret()?, history: History::open()?, watchers: Mutex::default() };
        Ok(Self { http: Arc::new(http), site: Arc::new(site) })
    }

    /// The address of the job list.
    pub fn url(&self) -> String {
        format!("http://{}/{}/", self.http.server_addr(), self.site.token)
    }

    /// The address of a job's page.
    pub fn job_url(&self, job: &JobId) -> String {
        format!("{}job/{job}", self.url())
    }

    /// Answers requests, each on a thread of its own so that a slow client holds up no other.
    pub fn serve(self) {
        for request in self.http.incoming_requests() {
            let site = Arc::clone(&self.site);
            let _ = std::thread::Builder::new().spawn(move || {
                let response = site.answer(&request);
                let _ = request.respond(response);
            });
        }
    }

    /// Answers requests until the result is dropped.
    pub fn serve_in_background(self) -> Serving {
        let serving = Serving(Arc::clone(&self.http));
        std::thread::spawn(|| self.serve());
        serving
    }
}

impl Site {
    fn answer(&self, request: &Request) -> Response {
        let host = request.headers().iter().find(|header| header.field.equiv("Host"));
        if !host.is_some_and(|host| is_loopback(host.value.as_str())) {
            return refusal(403, "this page answers only to 127.0.0.1 and localhost");
        }
        let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let Some((_, route)) = segments.split_first().filter(|(token, _)| same_secret(token, &self.token))
        else {
            return refusal(403, "use the whole URL that mrexec printed");
        };
        if !matches!(request.method(), Method::Get | Method::Head) {
            return refusal(405, "this page is read-only");
        }
        self.route(route, query).unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => refusal(404, "there is no such job or page"),
            _ => refusal(500, &error.to_string()),
        })
    }

    fn route(&self, route: &[&str], query: &str) -> io::Result<Response> {
        let number = |name: &str| {
            query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse::<u64>().ok())
        };
        match *route {
            [] | [""] | ["job", _] => Ok(response(200, "text/html", super::page("null")?.into())),
            ["api", "jobs"] => json(&data::jobs(&self.history)?),
            ["api", "job", job] => {
                let since =
                    Since { attempts: number("attempts").unwrap_or(0), at: number("at").unwrap_or(0) };
                self.with_job(job, |watcher| json(&data::Job::of(watcher, since)))
            }
            ["api", "job", job, "inputs"] => json(&data::inputs(&self.find(job)?)?),
            ["api", "job", job, "log", attempt] => {
                let attempt = attempt.parse().map_err(|_| io::ErrorKind::NotFound)?;
                self.with_job(job, |watcher| {
                    json(&data::Log::of(watcher, attempt, number("offset").unwrap_or(0))?)
                })
            }
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn find(&self, job: &str) -> io::Result<JobRecord> {
        self.history.find(job).map_err(|_| io::ErrorKind::NotFound.into())
    }

    fn with_job<T>(&self, job: &str, answer: impl FnOnce(&JobWatcher) -> io::Result<T>) -> io::Result<T> {
        let record = self.find(job)?;
        let mut watchers = crate::keeper::lock(&self.watchers);
        let mut watcher = match watchers.iter().position(|watcher| watcher.record().id() == record.id()) {
            Some(place) => watchers.remove(place),
            None => JobWatcher::unread(record)?,
        };
        watcher.refresh(|_| {})?;
        let result = answer(&watcher);
        if watchers.len() == WATCHED_JOBS {
            watchers.remove(0);
        }
        watchers.push(watcher);
        result
    }
}

/// Any port passes, because an SSH tunnel may have another. A rebound DNS name does not.
fn is_loopback(host: &str) -> bool {
    let is_port = |text: &str| text.parse::<u16>().is_ok();
    let name = host.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

/// Takes a time that does not tell where the two differ.
fn same_secret(given: &str, secret: &str) -> bool {
    let difference = given.bytes().zip(secret.bytes()).fold(0, |difference, (a, b)| difference | (a ^ b));
    given.len() == secret.len() && std::hint::black_box(difference) == 0
}

fn json(value: &impl Serialize) -> io::Result<Response> {
    Ok(response(200, "application/json", serde_json::to_vec(value)?))
}

fn refusal(status: u16, reason: &str) -> Response {
    response(status, "text/plain", format!("{reason}\n").into())
}

fn response(status: u16, media_type: &str, body: Vec<u8>) -> Response {
    let headers = [
        ("Content-Type", &*format!("{media_type}; charset=utf-8")),
        ("Cache-Control", "no-store"),
        ("Referrer-Policy", "no-referrer"),
        ("X-Content-Type-Options", "nosniff"),
        ("X-Frame-Options", "DENY"),
    ];
    let response = Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
    let headers = headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    headers.fold(response, Response::with_header)
}

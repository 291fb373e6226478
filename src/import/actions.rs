//! The jobs of a run of GitHub Actions, from `gh run view --json jobs` or from the REST API.

use std::collections::BTreeMap;

use jiter::Jiter;
use rustc_hash::{FxHashMap, FxHashSet};

use super::json::{
    Walked, documents, elements, first_key_of_json, members, moment, scalar, scaled, written,
};
use super::{Imported, Importer, Take};
use crate::event::{Branch, Event, Format, Id, Kind, Status, Text, Time};
use crate::log::{Fault, Reader, mend_surrogates};

pub(super) const IMPORTER: Importer = Importer {
    format: Some(Format::GithubActions),
    name: "the jobs of a GitHub Actions run",
    sign: |start| {
        first_key_of_json(start, &["conclusion"])
            .and(first_key_of_json(start, &["startedAt", "started_at"]))
    },
    read,
};

/// A job, or one of its steps.
#[derive(Default)]
struct Job {
    name: Text,
    status: Text,
    conclusion: Text,
    created: Option<Time>,
    started: Option<Time>,
    completed: Option<Time>,
    steps: Vec<Job>,
    id: Option<i64>,
    /// The id of the workflow run, and the number of the attempt at that run.
    attempt: (Option<i64>, Option<i64>),
}

#[derive(Default)]
struct Listing {
    jobs: Vec<Job>,
    workflow: Text,
    /// How many jobs the API says there are, on all pages.
    total: i64,
    /// The first time that could not be read.
    bad_time: Option<Text>,
}

impl Listing {
    /// Reads one JSON object: a page with `jobs`, a job or a step. A page adds its jobs to the listing and
    /// gives `None`.
    fn read(&mut self, json: &mut Jiter<'_>, depth: u8) -> Walked<Option<Job>> {
        let (mut job, mut is_job) = (Job::default(), true);
        members(json, |key, json| {
            match key {
                b"jobs" if depth == 0 => {
                    is_job = false;
                    elements(json, |json| self.read(json, 1).map(|job| self.jobs.extend(job)))?;
                }
                b"steps" if depth < 2 => {
                    elements(json, |json| self.read(json, 2).map(|step| job.steps.extend(step)))?
                }
                b"name" => job.name = scalar(json)?,
                b"status" => job.status = scalar(json)?.to_ascii_lowercase(),
                b"conclusion" => job.conclusion = scalar(json)?.to_ascii_lowercase(),
                b"created_at" | b"createdAt" => job.created = self.time(written(json)?),
                b"started_at" | b"startedAt" => job.started = self.time(written(json)?),
                b"completed_at" | b"completedAt" => job.completed = self.time(written(json)?),
                b"id" | b"databaseId" => job.id = scaled(json, 0)?,
                b"run_id" => job.attempt.0 = scaled(json, 0)?,
                b"run_attempt" => job.attempt.1 = scaled(json, 0)?,
                b"workflow_name" | b"workflowName" => self.workflow = scalar(json)?,
                b"total_count" => self.total = scaled(json, 0)?.unwrap_or(0),
                _ => json.next_skip()?,
            }
            Ok(())
        })?;
        Ok((is_job && !job.name.is_empty()).then_some(job))
    }

    /// Parses a time. `gh` writes the year 1 for a time that has not come yet, which gives `None` here.
    fn time(&mut self, written: &[u8]) -> Option<Time> {
        let time = moment(written);
        if time.is_none() && !matches!(written, b"null" | b"") {
            self.bad_time.get_or_insert_with(|| Text::from_utf8_lossy(written));
        }
        time.filter(|&time| time > Time::ZERO)
    }
}

fn read(reader: Reader, take: Take<'_>) -> Result<(), Fault> {
    reader.whole(|text| {
        let mut listing = Listing::default();
        let damage = documents(&mend_surrogates(text), |json| elements(json, |json| listing.read(json, 0).map(|job| listing.jobs.extend(job))));
        let Listing { mut jobs, workflow, total, bad_time } = listing;
        if let Some(time) = bad_time {
            return Err(Fault::Unusable(format!("`{time:.40}` is not a time such as 2026-01-05T07:18:00Z")));
        }
        // A job can be on two pages if they were fetched while the run was still going.
        let mut seen = FxHashSet::default();
        jobs.retain(|job| job.id.is_none_or(|id| seen.insert(id)));
        let missing = (total > jobs.len() as i64).then(|| format!("it has {} of the run's {total} jobs. Fetch every page, as `gh api --paginate` does", jobs.len()));
        let corrections = leave_out(&mut jobs);
        if jobs.is_empty() {
            return Err(Fault::Unusable(damage.unwrap_or_else(|| "it has no job that was run".into())));
        }
        let mut pieces = (damage.into_iter().chain(missing).map(Imported::Damage))
            .chain(corrections.map(Imported::Correction))
            .chain((!workflow.is_empty()).then_some(Imported::Name(workflow)));
        let _ = pieces.try_for_each(&mut *take);
        let _ = take(Imported::Events(&mut events(&jobs)));
        Ok(())
    })
}

/// Removes skipped jobs and the jobs of earlier attempts, and returns a note for each kind that it removed.
fn leave_out(jobs: &mut Vec<Job>) -> impl Iterator<Item = String> + use<> {
    let mut latest = FxHashMap::default();
    for &Job { attempt: (run, attempt), .. } in jobs.iter() {
        latest.entry(run).and_modify(|latest| *latest = attempt.max(*latest)).or_insert(attempt);
    }
    let earlier = jobs.extract_if(.., |job| job.attempt.1 < latest[&job.attempt.0]).count();
    let skipped = jobs.extract_if(.., |job| job.conclusion == "skipped").count();
    let kinds = [(earlier, "jobs of earlier attempts"), (skipped, "skipped jobs")];
    kinds
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, what)| format!("left out {what} ({count})"))
}

/// The name of the matrix that a job belongs to. Only the job's name shows it, as in `test (ubuntu, 3.12)`.
fn matrix(job: &Job) -> Option<&str> {
    job.name
        .split_once(" (")
        .map(|(name, _)| name)
        .filter(|_| job.name.contains(')') || job.name.ends_with("..."))
}

fn events(jobs: &[Job]) -> Vec<Event> {
    let mut sizes = FxHashMap::<_, usize>::default();
    for job in jobs {
        *sizes.entry(matrix(job)).or_default() += 1;
    }
    let first = jobs.iter().filter_map(|job| job.created.or(job.started)).min().unwrap_or_default();
    let group_of = |job| matrix(job).filter(|&name| sizes[&Some(name)] > 1).unwrap_or("jobs");
    let mut openings = BTreeMap::new();
    for job in jobs {
        let began = openings.entry(group_of(job)).or_insert(Time::MAX);
        *began = job.created.into_iter().chain(job.started).min().unwrap_or(first).min(*began);
    }
    let open =
        |(group, t): (&str, Time)| Event { t, kind: Kind::dependent(Some(group.into()), None) };
    let mut events: Vec<_> = openings.into_iter().map(open).collect();
    for (number, job) in jobs.iter().enumerate() {
        let branch = Branch {
            label: Some(job.name.clone()),
            group: Some(group_of(job).into()),
            ..Branch::new(number as u64)
        };
        job.write(&branch, first, &mut |t, kind| events.push(Event { t, kind }));
    }
    events
}

impl Job {
    /// Emits the job's events. `first` is when the run's first job was created.
    fn write(&self, branch: &Branch, first: Time, emit: &mut impl FnMut(Time, Kind)) {
        let id = || Id::clone(&branch.id);
        // Until a job gets a runner, GitHub gives its creation time as its start, so that start is ignored.
        let is_unstarted = ["queued", "waiting", "pending", "requested"].contains(&&*self.status)
            || self.conclusion == "cancelled" && self.steps.is_empty();
        let started = self.started.filter(|_| !is_unstarted);
        let created = self.created.or(self.started).unwrap_or(first);
        if started.is_none_or(|started| created < started) {
            emit(created, Kind::Queue(branch.clone()));
        }
        let (mut t, completed) =
            (started.unwrap_or(created), self.completed.filter(|_| !self.conclusion.is_empty()));
        if started.is_some() {
            emit(t, Kind::Start(branch.clone()));
            for step in self.steps.iter().filter(|step| step.conclusion != "skipped") {
                let Some(began) = step.started else { continue };
                // Times are whole seconds from two machines, so a step may seem to lie outside its job.
                t = began.min(completed.unwrap_or(Time::MAX)).max(t);
                emit(t, Kind::Step { branch: id(), node: step.name.clone() });
            }
        }
        let failed_step = self.steps.iter().rfind(|step| step.conclusion == "failure");
        let (status, error) = match self.conclusion.as_str() {
            "" => return,
            "success" | "neutral" if started.is_some() => (Status::Ok, None),
            "success" | "neutral" | "cancelled" | "stale" => (Status::Cancelled, None),
            "failure" => (
                Status::Failed,
                failed_step.map(|step| format!("failed at `{}`", step.name).into()),
            ),
            other => (Status::Failed, Some(other.replace('_', " ").into())),
        };
        emit(t.max(completed.unwrap_or(t)), Kind::finish(id(), status, error));
    }
}

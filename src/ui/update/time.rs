//! Keys on time: playing, seeking, zooming and panning.

use ratatui::layout::Rect;

use crate::event::Time;
use crate::ui::Subject;
use crate::ui::axis::{Axis, Zoom};
use crate::ui::keys::Action;
use crate::ui::view::View;

/// How far one key press seeks, and how far it pans, as shares of the time in view.
const SEEK: f64 = 0.05;
const PAN: f64 = 0.25;
const SEEK_COLUMNS: u16 = 1000;
const NARROWEST: Time = Time::from_micros(10);

impl View {
    pub(super) fn act_on_time(&mut self, action: Action, subject: Subject<'_>, body: Rect) {
        let scene = subject.seen_through(self);
        let (run, at, axis, whole) =
            (subject.run, scene.at, Axis::new(&scene, 0), Axis::whole(&scene, 0));
        let (is_final, was_behind, edge) =
            (scene.is_final(), self.playhead.at.is_some(), subject.edge());
        match action {
            Action::Play if is_final => {
                (self.playhead.at, self.playhead.playing) = (Some(run.start()), true);
            }
            Action::Play => {
                (self.playhead.at, self.playhead.playing) = (Some(at), !self.playhead.playing);
            }
            Action::Speed(doublings) => self.playhead.change_speed(doublings),
            Action::Seek(direction) => {
                let columns = Axis::new(&scene, SEEK_COLUMNS);
                // The step is a share of the screen, so it crosses a fold at once.
                let step = match columns.column(at).filter(|_| !columns.folds.is_empty()) {
                    Some(column) => {
                        let next =
                            f64::from(column) + f64::from(SEEK_COLUMNS) * SEEK * direction as f64;
                        (columns.time(next as u16) - at) * direction as i64
                    }
                    None => axis.span.scaled(SEEK),
                };
                let step = step.max(Time::from_micros(1));
                // Seeking from the latest moment pauses, since playing on would undo the step at once.
                self.playhead.playing &= was_behind;
                self.playhead.go_to((at + step * direction as i64).max(run.start()), edge);
            }
            Action::Step(direction) => {
                let (before, after) = run.events_around(at);
                self.playhead.playing = false;
                self.playhead.go_to(
                    if direction < 0 {
                        before
                    } else if after > at {
                        after
                    } else {
                        edge
                    },
                    edge,
                );
            }
            Action::Zoom(direction) => {
                let span = axis.span.scaled(0.5f64.powi(direction as i32)).max(NARROWEST);
                let finished = self.selected_lane(subject, body).map(|lane| run.lane(lane));
                let middle = finished
                    .and_then(|lane| Some(lane.finished(at)?.0 - lane.elapsed(at)?.scaled(0.5)));
                let panned =
                    self.zoom.and_then(|zoom| zoom.from).map(|_| axis.from + axis.span.scaled(0.5));
                let from = panned.or(middle).map(|middle| middle - span.scaled(0.5));
                self.zoom = (span < whole.span).then_some(Zoom { from, span });
            }
            Action::Pan(direction) => {
                let from = axis.from + axis.span.scaled(PAN * direction as f64);
                if axis.span < whole.span {
                    self.zoom = Some(Zoom { from: Some(from), span: axis.span });
                }
            }
            // This is `Action::Fit`. It first undoes any zoom, and a second press unfolds the idle
            // stretches.
            _ => self.zoom = self.zoom.is_none().then_some(Zoom::WHOLE),
        }
    }
}

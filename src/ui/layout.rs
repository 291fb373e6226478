//! Where each region goes. Detail is shed as the window shrinks.

use ratatui::layout::Rect;

use super::Scene;
use super::attention::Attention;
use super::axis::Axis;
use super::overview::Overview;
use super::rows::Rows;
use super::view::Mode;
use super::window::Window;
use crate::event::Reason;
use crate::model::{GroupId, LaneId, Problems, Run};
use crate::report::width;

const TIME_WIDTH: u16 = 7;
/// The columns before a label, which hold the selection's mark, the state's sign and a space.
pub(super) const GUTTER: u16 = 3;

/// The parts that every screen has.
pub(super) struct Frame {
    pub header: Rect,
    pub body: Rect,
    pub footer: Rect,
}

fn take_top(area: &mut Rect, height: u16) -> Rect {
    let taken = Rect { height: height.min(area.height), ..*area };
    (area.y, area.height) = (area.y + taken.height, area.height - taken.height);
    taken
}

impl Frame {
    pub fn new(mut area: Rect) -> Self {
        let (margin, header, footer) = match area.height {
            0..5 => (0, 1, 0),
            5..11 => (0, 1, 1),
            11..32 => (0, 3, 1),
            _ => (1, 3, 1),
        };
        take_top(&mut area, margin);
        let header = take_top(&mut area, header);
        take_top(&mut area, margin);
        let body_height = area.height.saturating_sub(footer);
        Self { header, body: take_top(&mut area, body_height), footer: area }
    }
}

/// Screen columns, counted from the left edge.
pub(super) struct Columns {
    pub label_width: u16,
    pub bars: u16,
    pub axis: Axis,
    /// Where each right-aligned column ends.
    pub time: Option<u16>,
    pub change: Option<u16>,
    /// The end and the width of one column for each of the first counters.
    pub counters: Vec<(u16, u16)>,
}

impl Columns {
    fn new(scene: &Scene<'_>, mode: Mode, total: u16) -> Self {
        let run = scene.run;
        let indent = if mode == Mode::Overview { 0 } else { 2 * run.deepest().min(4) };
        let wanted =
            (run.longest_label() + indent + mode.label_margin(run.lane_count())).min(48) as u16;
        let label_width = wanted.max(14).min((u32::from(total) * 3 / 10) as u16);
        let bars = GUTTER + label_width + 1;
        // The bars keep at least half of what the labels leave.
        let (mut spare, mut widths) =
            ((u32::from(total.saturating_sub(bars + 2)) * 45 / 100) as u16, Vec::new());
        // A row of slots or of the overview stands for many branches, so it has no columns for the change
        // against the baseline or for counters.
        let (baseline, counters) =
            if mode == Mode::Lanes { (scene.subject.baseline, 3) } else { (None, 0) };
        let counters =
            run.counters().iter().take(counters).map(|name| width(name).clamp(7, 14) as u16 + 2);
        let time_width = TIME_WIDTH.max(mode.figure().len() as u16 + 1);
        for wanted in
            [time_width].into_iter().chain(baseline.map(|_| TIME_WIDTH + 2)).chain(counters)
        {
            let Some(left) = spare.checked_sub(wanted) else {
                break;
            };
            spare = left;
            widths.push(wanted);
        }
        let columns = total.saturating_sub(bars + 2 + widths.iter().sum::<u16>());
        let mut end = bars + columns + 1;
        let mut ends = widths.into_iter().map(|width| {
            end += width;
            (end, width - 2)
        });
        Self {
            label_width,
            bars,
            axis: Axis::new(scene, columns),
            time: ends.next().map(|(end, _)| end),
            change: baseline.and_then(|_| ends.next()).map(|(end, _)| end),
            counters: ends.collect(),
        }
    }
}

/// The layout of the main screen: the lanes, with their axis, the charts and the pane.
pub(super) struct Board<'a> {
    pub mode: Mode,
    /// Whether the lanes would fit with no scrolling.
    pub lanes_fit: bool,
    /// Present only in `Mode::Overview`. The `window` then holds the pinned rows and no others.
    pub overview: Option<Overview>,
    pub rows: Rows<'a>,
    pub problems: Problems<'a>,
    pub window: Window,
    pub columns: Columns,
    pub axis: Rect,
    pub lanes: Rect,
    /// The row that shows changes of the limit. It has no height unless a limit has changed.
    pub limits: Rect,
    pub concurrency: Rect,
    pub pane: Rect,
}

impl<'a> Board<'a> {
    pub fn new(scene: Scene<'a>, mut body: Rect, with_pane: bool) -> Self {
        let (chart, pane) = match body.height {
            0..7 => (0, 0),
            7..17 => (2, 0),
            17..23 => (2, 4),
            23..28 => (2, 6),
            28..38 => (3, 7),
            _ => (4, 9),
        };
        let pane = if with_pane { pane } else { 0 };
        let axis_height = u16::from(body.height > 2);
        let axis = take_top(&mut body, axis_height);
        let limits =
            u16::from(chart > 0 && scene.limits().iter().any(|(_, it)| it.reason != Reason::Set));
        let room = body.height - limits - chart - pane;
        let (view, problems) = (scene.view, Problems::new(scene.run, scene.at));
        let lanes = Rows::new(scene, room, Mode::Lanes);
        let lanes_fit = lanes.fit();
        let wants_lanes = lanes_fit || view.selected.is_some() || view.is_arranged() || room < 3;
        let mode = view.mode.unwrap_or(if wants_lanes { Mode::Lanes } else { Mode::Overview });
        let rows = if mode == Mode::Slots { Rows::new(scene, room, mode) } else { lanes };
        let (window, overview, height) = if mode == Mode::Overview {
            // Once the run is over, problems matter most and may take half of the room. Before that they
            // get a quarter, so that the bands do not shift much as problems come and go.
            let most =
                usize::from(if scene.is_final() { room.saturating_sub(2) / 2 } else { room / 4 });
            let attention = Attention::new(&scene, &problems, most, body.width);
            let margins = if room >= 20 { 2 } else { 0 };
            let rows = usize::from(room).saturating_sub(attention.height() + 1 + margins);
            let overview = Overview::new(&scene, rows);
            let height = attention.height() + 1 + overview.longest.len();
            (Window { attention, ..Window::default() }, Some(overview), height)
        } else {
            let window = Window::new(&rows, &problems, room.into(), body.width);
            let height = if window.overflows { room.into() } else { window.height().max(1) };
            (window, None, height)
        };
        let lanes = take_top(&mut body, height as u16);
        let spare = room.saturating_sub(lanes.height);
        let has_margins = spare >= if overview.is_some() { 2 } else { 4 };
        take_top(&mut body, u16::from(has_margins && chart > 0));
        let limits = take_top(&mut body, limits);
        let concurrency = take_top(&mut body, chart + (spare / 6).min(2));
        take_top(&mut body, u16::from(has_margins));
        let pane = if pane > 0 { body } else { Rect::ZERO };
        Self {
            mode,
            lanes_fit,
            overview,
            rows,
            problems,
            window,
            columns: Columns::new(&scene, mode, body.width),
            axis,
            lanes,
            limits,
            concurrency,
            pane,
        }
    }
}

impl Board<'_> {
    /// The selected lane. A selected slot gives its latest lane, and a row of the overview its longest.
    pub fn selected_lane(&self) -> Option<LaneId> {
        match &self.overview {
            Some(overview) => overview.selected_lane(),
            None => self.rows.lane(self.window.selected?),
        }
    }

    /// The fan-out whose speedup is shown: the selection's, or else the latest.
    pub fn fan_out_in_focus(&self) -> Option<GroupId> {
        let scene = &self.rows.scene;
        let selected = self.window.selected.map(|row| self.rows.place(row).0);
        selected
            .filter(|&group| scene.run.group(group).is_fan_out())
            .or_else(|| scene.current_fan_out())
    }
}

/// The height that shows the whole run without the pane, up to `most`.
pub(crate) fn natural_height(run: &Run, most: u16) -> u16 {
    let rows = run.lane_count() + 2 * run.group_count();
    (rows + 7).clamp(11, 20).min(most.into()) as u16
}

//! Every screen, as text and in colour, small and large.

use fanview::{Run, Snapshot};

use crate::pty::{Pty, command};
use crate::support::{FANVIEW, assert_has, emulate, file, fixture, open, secs, styled};

const SIZES: [(u16, u16); 2] = [(80, 24), (140, 40)];

fn assert_screen(name: &str, screen: &vt100::Screen) {
    let (rows, columns) = screen.size();
    let text: Vec<_> = screen.rows(0, columns).map(|row| row.trim_end().to_owned()).collect();
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(format!("{name}-{columns}x{rows}"), text.join("\n"));
        insta::assert_snapshot!(format!("{name}-{columns}x{rows}-colour"), styled(screen));
    });
}

/// The showcase, with one branch 19.5 s quicker, one missing and one more.
pub fn earlier_showcase() -> Run {
    let text = std::fs::read_to_string(fixture("showcase")).unwrap();
    let text = text
        .replace("{\"t\":31.4", "{\"t\":11.9")
        .replace("{\"t\":14.3", "{\"t\":22.0")
        .replace("swiftide-query", "swiftide-search");
    open(file(text))
}

fn each_screen(mut look: impl FnMut(&str, Snapshot<'_>)) {
    let [showcase, limited, nested, cut_short, every] =
        ["showcase", "limited", "nested", "cut-short", "every-event"]
            .map(|name| open(fixture(name)));
    look("playing", Snapshot::new(&showcase).at(secs(26.0)).keys("End k"));
    look("finished", Snapshot::new(&showcase));
    look("problems", Snapshot::new(&limited).at(secs(8.0)));
    look("slots", Snapshot::new(&limited).keys("n v"));
    look("scrolled", Snapshot::new(&limited).at(secs(8.0)).keys("n"));
    let many = crate::many_lanes::five_hundred();
    look("overview", Snapshot::new(&many).at(secs(58.0)));
    look("overview-finished", Snapshot::new(&many).keys("j j"));
    look("overview-no-colour", Snapshot::new(&many).at(secs(58.0)).color(false));
    look("folded", Snapshot::new(&crate::overview::bursts()));
    look("filtered", Snapshot::new(&limited).keys("s / 4 2 9 Enter"));
    look("nested", Snapshot::new(&nested).keys("n + +"));
    look("cut-short", Snapshot::new(&cut_short));
    look("states", Snapshot::new(&every).keys("j"));
    look("no-colour", Snapshot::new(&every).keys("j").color(false));
    look("ascii", Snapshot::new(&every).keys("j").ascii(true));
    look("branch", Snapshot::new(&every).keys("j j j Enter / r e f Enter"));
    look("why", Snapshot::new(&limited).keys("w"));
    look("help", Snapshot::new(&showcase).keys("?"));
    look("trace", Snapshot::new(&open(fixture("temporal"))));
    look("baseline", Snapshot::new(&showcase).baseline(&earlier_showcase()));
}

#[test]
fn every_screen_of_a_run_looks_as_it_did() {
    each_screen(|name, snapshot| {
        for (columns, rows) in SIZES {
            assert_screen(name, &emulate(snapshot.clone(), columns, rows));
        }
    });
}

#[test]
fn the_screens_before_a_run_look_as_they_did() {
    for (columns, rows) in SIZES {
        let mut picker = Pty::spawn(command(FANVIEW, &["demo"]), columns, rows);
        // The preview is a demo that is really running, so no two pictures of it are alike.
        assert_has(&picker.expect("swiftide-"), &["▌ showcase", "─ preview", "swarm"]);
        picker.press("jjjjjjj");
        picker.expect("researcher");
        picker.press("q");
        assert_eq!(picker.finish(), 0);

        let mut loading = Pty::spawn(
            command("sh", &["-c", "sleep 60 | $FANVIEW replay - --at 1"]),
            columns,
            rows,
        );
        loading.expect("Reading");
        assert_screen("loading", loading.screen());
    }
}

#[test]
fn every_screen_can_be_drawn_at_every_small_size() {
    each_screen(|name, snapshot| {
        // A frame of many lanes is slow in a test build, so it gets fewer widths.
        let step = if name.starts_with("overview") { 5 } else { 1 };
        for (columns, rows) in
            (0..=40).step_by(step).flat_map(|columns| (0..=12).map(move |rows| (columns, rows)))
        {
            let text = snapshot.clone().size(columns, rows).text();
            assert_eq!(text.lines().count(), usize::from(rows), "{name}");
            assert!(
                rows == 0
                    || columns < 10
                    || text.lines().next().unwrap().trim_end_matches(" assumed").ends_with('x'),
                "no speedup in {name}:\n{text}"
            );
        }
    });
}

#[test]
fn ascii_mode_draws_nothing_else() {
    each_screen(|name, snapshot| {
        let text = snapshot.ascii(true).size(140, 60).text();
        assert!(text.is_ascii(), "{name}:\n{text}");
    });
}

#[test]
fn without_colour_every_state_keeps_a_shape_of_its_own() {
    let run = open(fixture("every-event"));
    let screen = styled(&emulate(Snapshot::new(&run).color(false), 140, 40));
    assert!(
        !["red", "green", "yellow", "cyan", "magenta", "grey"]
            .iter()
            .any(|colour| screen.contains(&format!("‹{colour}")))
    );
    assert_has(&screen, &["···", "▆▆▆", "▒▒▒", "╌╌╌", "═══", "░░░", "▂▂▂", "▆✗", "▆⊘", "↻"]);
}

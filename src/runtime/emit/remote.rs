//! How a watcher steers the outermost fan-outs of the run that it shows.

use std::sync::Mutex;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::runtime::lock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Steer {
    Raise,
    Lower,
    /// `true` stops new branches from starting, and `false` lets them start again.
    Hold(bool),
    /// Lets the running branches finish, and starts no more.
    Drain,
}

#[derive(Debug, Default)]
pub struct Remote(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    fan_outs: Vec<UnboundedSender<Steer>>,
    /// `held` and `draining` are remembered so that they also apply to fan-outs that open later.
    held: bool,
    draining: bool,
}

impl Remote {
    /// Sends the command to every open fan-out, and returns whether there was any.
    pub fn send(&self, steer: Steer) -> bool {
        let state = &mut *lock(&self.0);
        match steer {
            Steer::Hold(held) => state.held = held,
            Steer::Drain => state.draining = true,
            Steer::Raise | Steer::Lower => {}
        }
        state.fan_outs.retain(|fan_out| fan_out.send(steer).is_ok());
        !state.fan_outs.is_empty()
    }

    pub fn is_held(&self) -> bool {
        lock(&self.0).held
    }

    pub(in crate::runtime) fn subscribe(&self) -> UnboundedReceiver<Steer> {
        let (state, (sender, receiver)) = (&mut *lock(&self.0), unbounded_channel());
        let standing = [(state.held, Steer::Hold(true)), (state.draining, Steer::Drain)];
        for (_, steer) in standing.into_iter().filter(|(applies, _)| *applies) {
            sender.send(steer).ok();
        }
        if state.fan_outs.len() == state.fan_outs.capacity() {
            state.fan_outs.retain(|fan_out| !fan_out.is_closed());
        }
        state.fan_outs.push(sender);
        receiver
    }
}

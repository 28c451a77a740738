//! Turns the signals that ask a program to stop into something that a loop can check.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// Signals after which a job stops cleanly and can be resumed.
pub const STOPS: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGUSR1];

static STOP: AtomicI32 = AtomicI32::new(0);
static SUSPEND: AtomicBool = AtomicBool::new(false);

extern "C" fn note(signal: libc::c_int) {
    if signal == libc::SIGTSTP {
        SUSPEND.store(true, Ordering::Relaxed);
    } else {
        let _ = STOP.compare_exchange(0, signal, Ordering::Relaxed, Ordering::Relaxed);
    }
}

/// Catches signals until it is dropped.
pub struct Caught {
    earlier: Vec<(Signal, SigAction)>,
}

impl Caught {
    /// Catches those of `signals` that are not ignored, as SIGHUP is under `nohup`.
    pub fn new(signals: impl IntoIterator<Item = Signal>) -> Self {
        STOP.store(0, Ordering::Relaxed);
        let mut caught = Self { earlier: Vec::new() };
        caught.add(signals);
        caught
    }

    /// Catches more signals, and keeps any that has come.
    pub fn add(&mut self, signals: impl IntoIterator<Item = Signal>) {
        // A second Ctrl-C ends the process at once. The keepers then end the tasks.
        let flags = |signal| if signal == Signal::SIGINT { SaFlags::SA_RESETHAND } else { SaFlags::empty() };
        self.earlier.extend(signals.into_iter().filter_map(|signal| catch(signal, flags(signal))));
    }

    /// Survives `signal` however often it comes. Unlike ignoring it, this is not inherited.
    pub fn for_good(signal: Signal) -> Self {
        Self { earlier: catch(signal, SaFlags::empty()).into_iter().collect() }
    }

    /// The first signal that asked for a stop.
    pub fn stop(&self) -> Option<Signal> {
        Signal::try_from(STOP.load(Ordering::Relaxed)).ok()
    }

    /// Whether Ctrl-Z was pressed since the last call.
    pub fn take_suspend(&self) -> bool {
        SUSPEND.swap(false, Ordering::Relaxed)
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        for (signal, action) in self.earlier.iter().rev() {
            install(*signal, action);
        }
    }
}

fn catch(signal: Signal, flags: SaFlags) -> Option<(Signal, SigAction)> {
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART | flags, SigSet::empty());
    let earlier = install(signal, &action)?;
    if matches!(earlier.handler(), SigHandler::SigIgn) {
        install(signal, &earlier);
    }
    Some((signal, earlier))
}

fn install(signal: Signal, action: &SigAction) -> Option<SigAction> {
    // SAFETY: the action is `note`, which only touches atomics, or the one that was there before it.
    unsafe { sigaction(signal, action) }.ok()
}

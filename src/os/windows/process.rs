//! Child processes, and the limits of this one.

use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::process::{Child, Command, ExitStatus};
use std::{io, ptr};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};

use super::check;
use crate::os::Signal;

/// Windows cannot ask one process to end, so the child is killed.
pub fn send(child: &mut Child, _signal: Signal) -> io::Result<()> {
    child.kill()
}

pub fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code()
}

/// A job, whose processes Windows kills when its handle is closed.
pub struct Group {
    job: OwnedHandle,
}

impl Group {
    pub fn new() -> io::Result<Group> {
        // SAFETY: Both arguments may be null. The result is null, or a handle that nothing else
        // owns.
        let job =
            unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;

        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        // SAFETY: The handle is open, and the pointer and the size are those of the named
        // structure.
        check(unsafe {
            SetInformationJobObject(
                job.as_raw_handle(),
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size_of_val(&limits) as u32,
            )
        })?;
        Ok(Group { job })
    }

    /// The process joins the job just after its start, so one that it starts at once could escape.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let child = command.spawn()?;
        // A child that has ended already cannot join, and need not.
        // SAFETY: Both handles are open.
        unsafe { AssignProcessToJobObject(self.job.as_raw_handle(), child.as_raw_handle()) };
        Ok(child)
    }
}

/// Does nothing, because Windows allows millions of handles as it is.
pub fn allow_open_files(_wanted: u64) {}

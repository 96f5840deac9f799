//! The seccomp filter, and the descriptor on which it reports calls.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{io, mem};

use libc::{seccomp_notif, seccomp_notif_resp, sock_filter, sock_fprog};

use super::call::TRACED;

/// `AUDIT_ARCH_*`: the ELF machine, marked as 64-bit and little-endian.
const NATIVE_ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xc000_00b7)
} else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
    Some(0xc000_0015)
} else if cfg!(target_arch = "riscv64") {
    Some(0xc000_00f3)
} else {
    None
};

const IOCTL_TYPE: u32 = b'!' as u32;
const RECEIVE: libc::Ioctl = libc::_IOWR::<seccomp_notif>(IOCTL_TYPE, 0);
const SEND: libc::Ioctl = libc::_IOWR::<seccomp_notif_resp>(IOCTL_TYPE, 1);
const ID_VALID: libc::Ioctl = libc::_IOW::<u64>(IOCTL_TYPE, 2);
const SET_FLAGS: libc::Ioctl = libc::_IOW::<u64>(IOCTL_TYPE, 4);
/// Hands the CPU straight from the caller to the listener and back. Linux 6.6.
const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(OwnedFd);

impl Listener {
    /// Filters the calling thread, and whatever it starts, for good.
    pub fn install() -> io::Result<Self> {
        let mut program = program(NATIVE_ARCH.ok_or(io::ErrorKind::Unsupported)?);
        rustix::thread::set_no_new_privs(true)?;
        // Without SPEC_ALLOW, kernels before 5.16 slow a filtered process down with mitigations.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // From 5.19, a signal handler need not interrupt a call that we are looking at.
        let listener = Self::load(&mut program, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
            .or_else(|_| Self::load(&mut program, flags))?;
        // Before 5.5 a listener cannot let a call go on, and says so even about a call that does not exist.
        if listener.send_continue(0).is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL)) {
            return Err(io::Error::other("seccomp user notification needs Linux 5.5"));
        }
        // SAFETY: this request takes its argument by value. Older kernels refuse it, and are only slower.
        unsafe { libc::ioctl(listener.0.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
        Ok(listener)
    }

    fn load(program: &mut [sock_filter], flags: libc::c_ulong) -> io::Result<Self> {
        let program = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
        // SAFETY: `program` points at `len` instructions, which the kernel copies.
        let fd = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: with NEW_LISTENER the result is a new descriptor, which nothing else owns.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }))
    }

    /// `None` when the caller was killed or interrupted in the meantime.
    pub fn receive(&self) -> Option<seccomp_notif> {
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut notification: seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: the request writes one `seccomp_notif`.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), RECEIVE, &mut notification) };
        (result == 0).then_some(notification)
    }

    pub fn is_waiting(&self, notification: &seccomp_notif) -> bool {
        // SAFETY: the request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), ID_VALID, &notification.id) == 0 }
    }

    pub fn resume(&self, notification: &seccomp_notif) {
        // It fails only when the caller no longer waits.
        let _ = self.send_continue(notification.id);
    }

    fn send_continue(&self, id: u64) -> io::Result<()> {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let response = seccomp_notif_resp { id, val: 0, error: 0, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`.
        while unsafe { libc::ioctl(self.0.as_raw_fd(), SEND, &response) } != 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(())
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Notifies for the traced calls of this architecture, and allows everything else.
fn program(arch: u32) -> Vec<sock_filter> {
    let statement = |code: u32, k: u32| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let load = |offset: usize| statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32);
    let skip = |k: u32, if_equal: usize, otherwise: usize| sock_filter {
        jt: if_equal as u8,
        jf: otherwise as u8,
        ..statement(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, k)
    };
    let mut program = vec![
        load(mem::offset_of!(libc::seccomp_data, arch)),
        skip(arch, 0, TRACED.len() + 1),
        load(mem::offset_of!(libc::seccomp_data, nr)),
    ];
    program.extend(
        TRACED.iter().enumerate().map(|(done, (number, _))| skip(*number as u32, TRACED.len() - done, 0)),
    );
    program.push(statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW));
    program.push(statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF));
    program
}

//! Hints to the processor and the kernel, and the other calls that have no safe wrapper.

use std::alloc::{Layout, handle_alloc_error};
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::os::fd::AsRawFd;

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

const HUGE_PAGE: usize = 2 << 20;

/// Starts loading `items[index]` into the cache. The index may be out of range.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch reads nothing and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// The two numbers, swapped or not, without the branch that the compiler makes of any plainer form.
#[inline(always)]
pub(crate) fn swapped_if(condition: bool, a: u128, b: u128) -> (u128, u128) {
    let mut mask = u64::from(condition).wrapping_neg();
    // SAFETY: there is no instruction; it only hides from the compiler where the mask came from.
    unsafe { std::arch::asm!("/* {0} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags)) };
    let swap = (a ^ b) & (u128::from(mask) << 64 | u128::from(mask));
    (a ^ swap, b ^ swap)
}

/// Zeroed items that prefer huge pages. Every attempt starts with fresh memory, and faulting it in
/// 4 KiB at a time costs more than filling it.
pub(crate) struct Pages<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Pages<T> {
    /// At least `len` items, of which the first `small` get small pages, for the sake of tasks that use few.
    pub fn new(len: usize, small: usize) -> Self {
        let (bytes, small) = (len * size_of::<T>(), small * size_of::<T>());
        // The kernel aligns a mapping of whole huge pages.
        let mapped = if bytes < small + HUGE_PAGE / 4 { bytes } else { bytes.next_multiple_of(HUGE_PAGE) };
        let mut options = MmapOptions::new();
        if small == 0 && mapped < HUGE_PAGE {
            options.populate();
        }
        let map = options
            .len(mapped)
            .map_anon()
            .unwrap_or_else(|_| handle_alloc_error(Layout::array::<T>(len).expect("a size")));
        // A last page that would be mostly unused is not worth clearing whole.
        advise_huge(
            map.as_ptr().addr() + small,
            (bytes + HUGE_PAGE / 4 * 3).min(mapped).saturating_sub(small),
        );
        Self(map, PhantomData)
    }
}

impl<T: Pod> Default for Pages<T> {
    fn default() -> Self {
        // With a small start, nothing is populated.
        Self::new(0, 1)
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// An empty vector whose capacity prefers huge pages.
pub(crate) fn huge_vec<T>(capacity: usize) -> Vec<T> {
    let bytes = capacity * size_of::<T>();
    // The kernel uses a huge page only where all of it is inside the advised range.
    let spare = if bytes >= HUGE_PAGE { HUGE_PAGE / size_of::<T>().max(1) } else { 0 };
    let items = Vec::<T>::with_capacity(capacity + spare);
    advise_huge(items.as_ptr().addr(), items.capacity() * size_of::<T>());
    items
}

/// Makes room for `len` more bytes. If they are many, the kernel supplies their pages in one call.
#[inline(always)]
pub(crate) fn reserve_pages(bytes: &mut Vec<u8>, len: usize) {
    #[cold]
    fn grow(bytes: &mut Vec<u8>, len: usize) {
        bytes.reserve(len);
        if len >= 16 << 10 {
            let (start, page) = (bytes.as_ptr_range().end.addr(), rustix::param::page_size());
            // SAFETY: this advice changes neither the contents nor the validity of any memory.
            unsafe {
                libc::madvise((start / page * page) as *mut _, len + start % page, libc::MADV_POPULATE_WRITE)
            };
        }
    }
    if bytes.capacity() - bytes.len() < len {
        grow(bytes, len);
    }
}

/// Gives `bytes` this length, for a read to fill.
pub(crate) fn resize_for_reading(bytes: &mut Vec<u8>, len: usize) {
    if len > bytes.capacity() {
        *bytes = Vec::new();
        reserve_pages(bytes, len);
    }
    bytes.resize(len, 0);
}

fn advise_huge(address: usize, len: usize) {
    let (start, end) = (address.next_multiple_of(HUGE_PAGE), (address + len) / HUGE_PAGE * HUGE_PAGE);
    if start < end {
        // SAFETY: this advice changes neither the contents nor the validity of any memory.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_HUGEPAGE) };
    }
}

/// Opens an open file or pipe again, also one without a name.
pub(crate) fn reopen(file: &File, options: &OpenOptions) -> io::Result<File> {
    options.open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// Starts writing a range to disk, so that the sync at the job's commit has little left to do.
pub(crate) fn start_write_back(file: &File, range: Range<u64>) {
    let (offset, len) = (range.start as _, (range.end - range.start) as _);
    // SAFETY: the call takes no pointers, and `file` keeps the descriptor open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, len, libc::SYNC_FILE_RANGE_WRITE) };
}

/// The bytes of the cached pages in a range. Linux tells from 6.5 on.
pub(crate) fn cached_len(file: &File, range: &Range<u64>) -> Option<u64> {
    /// The same on every supported processor, and not yet in libc.
    const SYS_CACHESTAT: libc::c_long = 451;
    let (asked, mut pages) = ([range.start, range.end - range.start], [0u64; 5]);
    // SAFETY: the kernel reads two words through the first pointer, and writes five through the second.
    let status =
        unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), &raw const asked, &raw mut pages, 0) };
    (status == 0).then(|| pages[0] * rustix::param::page_size() as u64)
}

/// Sets the variables of a task's own process, before any of the job's code has run.
pub(crate) fn set_variables(unset: &str, variables: &[(OsString, OsString)]) {
    // SAFETY: the other threads of a fresh worker are the engine's, and read no variables.
    unsafe {
        std::env::remove_var(unset);
        variables.iter().for_each(|(name, value)| std::env::set_var(name, value));
    }
}

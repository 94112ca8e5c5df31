// SPDX-License-Identifier: GPL-2.0

//! The buffers of a kernel caller.

use super::mock::{register, Mock, Socket};
use crate::address::AddressFamily;
use kernel::prelude::*;

#[kunit_tests(knet_iter)]
mod suite {
    use super::*;

    #[test]
    fn a_source_gives_all_that_is_asked_across_segments_or_nothing() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        mock.script.lock().send = Some(|source| {
            let (mut four, mut three) = ([0; 4], [0; 3]);
            assert_eq!(source.remaining(), 7);
            assert!(source.read(&mut four).is_ok() && four == *b"abcd");
            assert_eq!(source.read(&mut four), Err(EFAULT));
            assert_eq!(source.remaining(), 3);
            assert!(source.read(&mut three).is_ok() && three == *b"efg");
            assert_eq!(source.remaining(), 0);
            Ok(7)
        });
        let socket = Socket::open(AddressFamily::Inet, &mock)?;
        assert_eq!(socket.send([b"ab", b"", b"cde", b"fg"]), Ok(7));
        Ok(())
    }

    #[test]
    fn a_sink_takes_what_is_offered_across_segments_until_it_is_full() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        mock.script.lock().receive = Some(|sink| {
            assert_eq!((sink.copy_to_iter(b"abc"), sink.len()), (3, 3));
            assert_eq!((sink.copy_to_iter(b"defg"), sink.len()), (3, 0));
            Ok(6)
        });
        let socket = Socket::open(AddressFamily::Inet, &mock)?;
        let (mut first, mut second) = ([0; 2], [0; 4]);
        assert_eq!(socket.receive([&mut first, &mut [], &mut second]), Ok(6));
        assert_eq!((&first, &second), (b"ab", b"cdef"));
        Ok(())
    }

    #[test]
    fn a_source_goes_back_by_its_last_read_and_no_further() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        mock.script.lock().send = Some(|source| {
            let mut two = [0; 2];
            source.read(&mut two).and_then(|()| source.read(&mut two))?;
            source.unread();
            source.unread();
            assert!(source.read(&mut two).is_ok() && two == *b"cd");
            Ok(4)
        });
        let socket = Socket::open(AddressFamily::Inet, &mock)?;
        assert_eq!(socket.send([b"abc", b"de"]), Ok(4));
        Ok(())
    }
}

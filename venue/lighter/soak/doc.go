// Package soak tests the whole client against the simulated venue, in virtual time. It has no API.
//
// A seed picks the venue and the account. A market maker, a recorder and a history poller then work
// on them in rounds of ten minutes, each with its own mix of faults. After a round the faults stop,
// the client must come to agree with the venue, and all that it told its callers and all that the
// venue refused is judged. One client lives through every round.
//
// docs/testing.md has the commands.
package soak

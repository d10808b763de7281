package consts

// Code is the venue's result code, in a REST body or a socket frame.
type Code int

// The codes that this module acts on. The venue has many more, and keeps adding to them.
const (
	CodeOK                   Code = 200
	CodeBadParam             Code = 20001
	CodeBadToken             Code = 20013
	CodeRestricted           Code = 20558
	CodeBadNonce             Code = 21104
	CodeBadSignature         Code = 21120
	CodeTxNotFound           Code = 21500
	CodeTooManyPending       Code = 21506
	CodeTooManyRequests      Code = 23000 // a rate limit or the volume quota; only the message tells
	CodeTooManySubscriptions Code = 23001
	CodeNotFound             Code = 29404
	CodeInternal             Code = 29500
	CodeTimeout              Code = 29501
	CodeNotSubscribed        Code = 30002
	CodeAlreadySubscribed    Code = 30003
	CodeBadChannel           Code = 30005
	CodeTooManyFrames        Code = 30009
	CodeTooManyInFlight      Code = 30010
)

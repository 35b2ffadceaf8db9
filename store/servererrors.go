package store

// IsServerError reports whether Postgres itself answered with err. After any other error, such as a lost
// connection, the statement may or may not have taken effect.
func IsServerError(err error) bool { return code(err) != "" }

// IsPermissionDenied reports whether Postgres refused a statement because the role lacks a privilege.
func IsPermissionDenied(err error) bool {
	const insufficientPrivilege = "42501"
	return code(err) == insufficientPrivilege
}

package supervisor

// RoleVariable tells a re-executed program what it has been started for.
const RoleVariable = "CONTAIN_INTERNAL_ROLE"

// The roles.
const (
	SupervisorRole = "supervisor"
	GuardianRole   = "guardian"
)

package e2e

// arm64 has only the *at spellings of the calls.
var legacyAttempts []attempt

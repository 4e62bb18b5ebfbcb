package harness

// legacyAttempts is empty, because arm64 has only the *at spellings of the calls.
var legacyAttempts []Attempt

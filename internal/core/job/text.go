package job

import "encoding/json"

// Text is a string that survives JSON even if it is not UTF-8.
type Text string

// MarshalJSON encodes the bytes in base64.
func (t Text) MarshalJSON() ([]byte, error) { return json.Marshal([]byte(t)) }

// UnmarshalJSON is the inverse of MarshalJSON.
func (t *Text) UnmarshalJSON(data []byte) error {
	var raw []byte
	err := json.Unmarshal(data, &raw)
	*t = Text(raw)
	return err
}

// Texts are strings that survive JSON even if they are not UTF-8.
type Texts []string

// MarshalJSON encodes each string as a Text.
func (t Texts) MarshalJSON() ([]byte, error) {
	each := make([]Text, len(t))
	for i, text := range t {
		each[i] = Text(text)
	}
	return json.Marshal(each)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (t *Texts) UnmarshalJSON(data []byte) error {
	var each []Text
	err := json.Unmarshal(data, &each)
	*t = make(Texts, len(each))
	for i, text := range each {
		(*t)[i] = string(text)
	}
	return err
}

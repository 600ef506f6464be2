//! Ed25519 keys, stored as PKCS#8 and SPKI PEM so that OpenSSL reads them too.

use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use pkcs8::LineEnding;
use serde::{Deserialize, Serialize};

use crate::Error;

/// A key that signs. It has no `Debug`, so it cannot be logged.
#[derive(Clone)]
pub struct PrivateKey(SigningKey);

/// A key that verifies; hexadecimal in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(VerifyingKey);

impl PrivateKey {
    /// `seed` must come from the operating system's random source.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn is_encrypted(pem: &str) -> bool {
        pem.contains("BEGIN ENCRYPTED PRIVATE KEY")
    }

    pub fn from_pem(pem: &str, passphrase: Option<&str>) -> Result<Self, Error> {
        let pem = pem.trim_start_matches('\u{feff}').trim();
        match passphrase {
            Some(passphrase) => {
                SigningKey::from_pkcs8_encrypted_pem(pem, passphrase).map_err(|_| Error::Passphrase)
            }
            None => SigningKey::from_pkcs8_pem(pem).map_err(|_| Error::NotAKey),
        }
        .map(Self)
    }

    pub fn to_pem(&self, passphrase: Option<&str>) -> Result<String, Error> {
        // OpenSSL 3.0 cannot read the variant that also holds the public key.
        let bytes = KeypairBytes {
            secret_key: self.0.to_bytes(),
            public_key: None,
        };
        let pem = match passphrase {
            Some(passphrase) => bytes.to_pkcs8_encrypted_pem(passphrase, LineEnding::LF),
            None => bytes.to_pkcs8_pem(LineEnding::LF),
        };
        pem.map(|pem| pem.to_string()).map_err(|_| Error::NotAKey)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

impl PublicKey {
    /// Every key in a PEM file; a rotated audit key leaves several.
    pub fn all_from_pem(pem: &str) -> Result<Vec<Self>, Error> {
        const END: &str = "-----END PUBLIC KEY-----";
        let blocks = pem
            .trim_start_matches('\u{feff}')
            .trim()
            .split_inclusive(END);
        let keys: Vec<_> = blocks
            .map(|block| {
                VerifyingKey::from_public_key_pem(block.trim())
                    .map(Self)
                    .map_err(|_| Error::NotAKey)
            })
            .collect::<Result<_, _>>()?;
        if keys.is_empty() {
            Err(Error::NotAKey)
        } else {
            Ok(keys)
        }
    }

    pub fn to_pem(self) -> Result<String, Error> {
        self.0
            .to_public_key_pem(LineEnding::LF)
            .map_err(|_| Error::NotAKey)
    }

    /// The first eight bytes of the key, in hexadecimal. It selects a key and proves nothing.
    pub fn id(&self) -> String {
        hex::encode(
            self.0
                .as_bytes()
                .first_chunk::<8>()
                .copied()
                .unwrap_or_default(),
        )
    }

    #[must_use]
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

impl TryFrom<String> for PublicKey {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let bytes = hex::decode(text).map_err(|_| Error::NotAKey)?;
        VerifyingKey::try_from(bytes.as_slice())
            .map(Self)
            .map_err(|_| Error::NotAKey)
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        hex::encode(key.0.as_bytes())
    }
}

// Verifies a Protem credential and reads its status bit with stock libraries alone.
//
// Standard input: {"credential": <vc+jwt>, "didDocument": {...}, "statusList": <vc+jwt>}
// Standard output: {"revoked": <boolean>, "credential": <its payload>}
// Exits with 1 if either token fails to verify.
import {json} from 'node:stream/consumers';
import {checkStatus} from '@digitalbazaar/vc-bitstring-status-list';
import {importJWK, jwtVerify} from 'jose';

const input = await json(process.stdin);

async function verify(token) {
  const {verificationMethod, assertionMethod} = input.didDocument;
  const keyOf = ({kid, alg}) => {
    const method = verificationMethod.find(({id}) => id === kid);
    if (!method || !assertionMethod.includes(kid)) {
      throw new Error(`The DID document does not list ${kid}.`);
    }
    return importJWK(method.publicKeyJwk, alg);
  };
  const {payload} = await jwtVerify(token.trim(), keyOf, {algorithms: ['Ed25519'], typ: 'vc+jwt'});
  return payload;
}

const credential = await verify(input.credential);
const list = await verify(input.statusList);
const {verified, error, results} = await checkStatus({
  credential,
  documentLoader: async url => {
    if (url !== list.id) {
      throw new Error(`The credential names ${url}, not ${list.id}.`);
    }
    return {document: list};
  },
  // This option checks embedded proofs only; jose has verified the list's JWS.
  verifyBitstringStatusListCredential: false,
});
if (!verified) {
  throw error;
}
console.log(JSON.stringify({revoked: results[0].status, credential}));
